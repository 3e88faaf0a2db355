# @package _global_
# Five states in a row, whose values are 1/6 to 5/6.
defaults:
  - _self_
  - override /tuned_for: random_walk

env:
  _target_: rlx.envs.builtin.textbook:RandomWalk
  size: 5
  time_limit: null
  num_envs: ${suggested.num_envs}

suggested:
  gamma: 1.0
