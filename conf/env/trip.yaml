# @package _global_
# A drive of 300 and then 500 minutes, for following TD updates by hand.
defaults:
  - _self_
  - override /tuned_for: trip

env:
  _target_: rlx.envs.builtin.textbook:Trip
  num_envs: ${suggested.num_envs}

suggested:
  gamma: 1.0
