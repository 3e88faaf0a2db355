# @package _global_
# Move a tabular policy toward its best episodes.
defaults:
  - /family/tabular
  - _self_
  - optional /tuned/cross_entropy@_global_: ${tuned_for}

algo:
  method: cross_entropy
  lr: 0.3
  batch_size: 250
