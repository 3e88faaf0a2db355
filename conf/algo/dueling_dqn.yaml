# @package _global_
# DQN with Q = V + A − mean A (Wang et al., 2016).
defaults: [dqn, _self_]

algo:
  dueling: mean
