# @package _global_
# Double, dueling, 3-step, prioritized, categorical and noisy (Hessel et al., 2018).
defaults:
  - c51
  - _self_
  - optional /tuned/rainbow@_global_: ${tuned_for}
  - override /replay: prioritized

algo:
  double: true
  dueling: mean
  n_step: 3
  noisy: true
  epsilon: {start: 0.0, end: 0.0}
