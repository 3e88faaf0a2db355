# @package _global_
# Mixed: three hunters work together against one faster prey.
defaults:
  - pettingzoo
  - _self_
  - override /tuned_for: particles

env:
  id: mpe2.simple_tag_v4
  use_state: false  # It is every observation, computed again.
  mixed_policy: true
