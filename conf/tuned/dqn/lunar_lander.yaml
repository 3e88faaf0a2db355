# @package _global_
algo:
  value_scale: 10
  max_grad_norm: null
  batch_size: 128
  train_every: 16
  target_every: 256
  epsilon: {end: 0.05}
  lr: 2e-3
  lr_schedule: {end: 0.01}

eval:
  every: 50_000

suggested:
  epsilon_steps: 20_000
  steps: 500_000
  num_envs: 32
  capacity: 50_000
