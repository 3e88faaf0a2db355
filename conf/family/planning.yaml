# @package _global_
defaults:
  - _self_
  - override /network: table
  - override /replay: none

algo:
  _target_: rlx.algorithms.tabular.planner:Planner
  method: ???
  gamma: ${suggested.gamma}
  update: in_place  # Or synchronous, or solve: one linear solve evaluates a policy.
  tolerance: 1e-9   # It has converged when a sweep changes no value by more.
  policy: uniform   # To evaluate, or to start from. Or one action for all states, or a list with one for each.

log:
  every: 1
eval:
  every: 0

suggested:
  num_envs: 1
