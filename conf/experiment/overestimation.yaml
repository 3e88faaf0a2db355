# @package _global_
# How far naive DQN, DQN and Double DQN overestimate, over ten seeds. A few minutes.
defaults:
  - override /env: cartpole

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: naive_dqn,dqn,double_dqn

seeds: 10
