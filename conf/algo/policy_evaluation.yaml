# @package _global_
# The values of a given policy, from the model.
defaults:
  - /family/planning
  - _self_

algo:
  method: policy_evaluation
