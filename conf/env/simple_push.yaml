# @package _global_
# Competitive: one agent makes for a landmark, and the other pushes it away.
defaults:
  - pettingzoo
  - _self_
  - override /tuned_for: particles

env:
  id: mpe2.simple_push_v3
  use_state: false  # It is every observation, computed again.
  mixed_policy: true
