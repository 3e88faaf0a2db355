# @package _global_
# The switches and numbers that reach a good Atari score in the least time on a CPU.
defaults:
  - dqn
  - _self_
  - optional /tuned/fast_dqn@_global_: ${tuned_for}
  - override /replay: prioritized
  - override /image_network: small_cnn

algo:
  dueling: mean
  n_step: 5
