# @package _global_
algo:
  gamma: 0.98
  value_scale: 10
  learning_starts: 0
  train_every: 64
  epsilon: {end: 0.2, steps: 20_000}
  lr: 1e-3
  lr_schedule: {steps: 500_000}

suggested:
  steps: 500_000
  num_envs: 64
  hidden: [64, 64]
  layer_norm: true
