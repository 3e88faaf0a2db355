# @package _global_
defaults: [atari, _self_]

algo:
  lr: 2e-4

suggested:
  epsilon_steps: 50_000
  steps: 1_000_000
