# @package _global_
# DQN that learns a categorical distribution of returns (Bellemare et al., 2017).
defaults:
  - dqn
  - _self_
  - optional /tuned/c51@_global_: ${tuned_for}

algo:
  distribution: categorical
  value_scale: 1.0
