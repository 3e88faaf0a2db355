# @package _global_
# How much a baseline lowers the variance of the policy gradient.
defaults:
  - override /env: cartpole

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: reinforce,reinforce_baseline

seeds: 10
steps: 300_000

algo:
  measure_variance: true
