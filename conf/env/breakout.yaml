# @package _global_
# Atari Breakout, with five lives.
defaults: [atari, _self_]

env:
  game: breakout
  life_loss_terminal: true
