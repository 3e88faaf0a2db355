# @package _global_
# Tabular on-policy TD: the target uses the action then taken.
defaults:
  - /family/tabular
  - _self_

algo:
  method: sarsa
