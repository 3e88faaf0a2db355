# @package _global_
algo:
  gamma: 0.95
  batch_size: 32
  epsilon: {end: 0.1}
  lr: 2e-3
  lr_schedule: {end: 1.0}

suggested:
  epsilon_steps: 10_000
  steps: 100_000
  num_envs: 32
  layer_norm: false
