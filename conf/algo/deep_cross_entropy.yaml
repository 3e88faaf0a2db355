# @package _global_
# Fit a network to the actions of its best episodes.
defaults:
  - /family/on_policy
  - _self_
  - optional /tuned/deep_cross_entropy@_global_: ${tuned_for}

algo:
  actor: elite
  critic: none
  target: monte_carlo
  train_every: 8_192
  epochs: 4
  lr: 5e-3
