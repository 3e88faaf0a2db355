# @package _global_
# Q-learning with a network, and neither replay nor a target network.
defaults:
  - dqn
  - _self_
  - optional /tuned/naive_dqn@_global_: ${tuned_for}
  - override /replay: none

algo:
  target: none
  batch_size: ${algo.train_every}  # So each transition is used exactly once.
