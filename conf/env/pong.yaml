# @package _global_
# Atari Pong, from −21 to +21.
defaults:
  - atari
  - _self_
  - override /network: ${pong_network}
  - override /tuned_for: pong

env:
  game: pong
