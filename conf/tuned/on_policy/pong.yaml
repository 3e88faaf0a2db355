# @package _global_
defaults: [atari]
