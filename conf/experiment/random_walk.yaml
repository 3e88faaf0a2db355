# @package _global_
# TD(0), which is SARSA with one action, learns values faster than Monte Carlo.
defaults:
  - override /env: random_walk

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: sarsa,monte_carlo
      algo.lr: 0.03,0.05,0.1

seeds: 1_000
episodes: 100

algo:
  visit: every
  lr_schedule: {end: 1.0}

log:
  every: 1
eval:
  every: 0
  episodes: 1

findings:
  - {what: The error against the true values over the run, tag: value/error, over: run}
