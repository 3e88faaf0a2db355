# @package _global_
# Bootstrapped DQN with random priors against ε-greedy DQN, on Deep Sea at size 20.
defaults:
  - override /env: deep_sea

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: dqn,bootstrapped_dqn

seeds: 5
episodes: 10_000
env:
  size: 20
eval:
  every: 4_000
  episodes: 1  # Nothing in the task is random.
