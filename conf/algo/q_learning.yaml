# @package _global_
# Tabular off-policy TD: the target uses the best action.
defaults:
  - /family/tabular
  - _self_

algo:
  method: q_learning
