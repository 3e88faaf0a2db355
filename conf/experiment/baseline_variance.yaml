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

findings:
  - {what: The variance of one episode's gradient, tag: gradient/variance, over: run}
  - {what: The same on those episodes with no baseline, tag: gradient/variance_without_baseline, over: run}
  - {what: The mean return over the run, tag: eval/return, over: run}
