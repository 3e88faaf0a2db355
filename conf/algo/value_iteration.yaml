# @package _global_
# One optimality backup of each state in a sweep.
defaults:
  - /family/planning
  - _self_

algo:
  method: value_iteration
