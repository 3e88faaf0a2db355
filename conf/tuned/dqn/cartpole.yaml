# @package _global_
algo:
  value_scale: 10
  max_grad_norm: null
  batch_size: 128
  train_every: 16
  target_every: 512
  epsilon: {end: 0.05, steps: 20_000}
  lr: 6e-3
  lr_schedule: {end: 0.002, steps: 240_000}

suggested:
  steps: 240_000
  num_envs: 32
  layer_norm: false
  capacity: 240_000
