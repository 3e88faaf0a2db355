# @package _global_
# Cooperative: three agents cover three landmarks.
defaults:
  - pettingzoo
  - _self_
  - override /tuned_for: particles

env:
  id: mpe2.simple_spread_v4
  use_state: false  # It is every observation, computed again.
