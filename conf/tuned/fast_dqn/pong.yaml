# @package _global_
# The same as for every other game.
defaults: [atari]
