# @package _global_
algo:
  lr: null
  epsilon: {steps: 200_000}

suggested:
  steps: 300_000
  num_envs: 64
