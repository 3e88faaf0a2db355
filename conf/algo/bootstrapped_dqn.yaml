# @package _global_
# DQN with several heads, one of which explores for a whole episode (Osband et al., 2016).
defaults:
  - dqn
  - _self_
  - optional /tuned/bootstrapped_dqn@_global_: ${tuned_for}

algo:
  heads: 10
  mask_probability: 0.5
