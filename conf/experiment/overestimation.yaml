# @package _global_
# How far naive DQN, DQN and Double DQN overestimate, over ten seeds. A few minutes.
defaults:
  - override /env: noisy_cartpole

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: naive_dqn,dqn,double_dqn

seeds: 10
eval:
  every: 5_000

# The three share every number. Naive DQN's batch is the newest step of each environment.
algo:
  batch_size: 32

findings:
  - {what: How far predicted values exceed the return that follows at the end, tag: value/overestimation}
  - {what: The return at the end, tag: eval/return}
