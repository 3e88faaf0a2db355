# @package _global_
# Evaluate a policy, improve it greedily, and repeat.
defaults:
  - /family/planning
  - _self_

algo:
  method: policy_iteration
  update: solve
