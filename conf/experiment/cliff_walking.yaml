# @package _global_
# Q-learning finds the shortest path, and SARSA earns more while it explores.
defaults:
  - override /env: cliff_walking

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: q_learning,sarsa

seeds: 1_000
episodes: 500

algo:
  epsilon: {start: 0.1, end: 0.1}
  lr: 0.5
  lr_schedule: {end: 1.0}

log:
  every: 1
eval:
  every: 0
  episodes: 1

findings:
  - {what: The return while exploring, tag: train/return, over: run}
  - {what: The return of the greedy path at the end, tag: eval/return}
