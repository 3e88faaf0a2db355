# @package _global_
defaults: [atari, _self_]

algo:
  lr: 2e-4
  epsilon: {steps: 50_000}

suggested:
  steps: 1_000_000
