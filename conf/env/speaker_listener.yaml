# @package _global_
# Cooperative: one agent knows the goal, and the other must reach it.
defaults:
  - pettingzoo
  - _self_
  - override /tuned_for: particles

env:
  id: mpe2.simple_speaker_listener_v4
  use_state: false  # It is every observation, computed again.
