# @package _global_
# Cross a slippery 4×4 lake; env.kwargs.map_name=8x8 is the larger one.
defaults:
  - gym
  - _self_
  - override /tuned_for: frozen_lake

env:
  id: FrozenLake-v1
