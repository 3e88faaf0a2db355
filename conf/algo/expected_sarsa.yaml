# @package _global_
# SARSA whose target is the mean over the policy's actions.
defaults:
  - /family/tabular
  - _self_

algo:
  method: expected_sarsa
