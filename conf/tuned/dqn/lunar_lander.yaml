# @package _global_
algo:
  gamma: 0.995
  value_scale: 10
  max_grad_norm: null
  batch_size: 128
  train_every: 8
  target_every: 256
  epsilon: {end: 0.02, steps: 20_000}
  lr: 2e-3
  lr_schedule: {end: 0.01, steps: 400_000}

suggested:
  steps: 400_000
  num_envs: 16
