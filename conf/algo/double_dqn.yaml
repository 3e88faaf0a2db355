# @package _global_
# DQN whose online network picks the next action (van Hasselt et al., 2016).
defaults: [dqn, _self_]

algo:
  double: true
