# @package _global_
algo:
  value_scale: 10
  max_grad_norm: null
  batch_size: 128
  target_every: 250
  epsilon: {end: 0.02}
  lr: 2e-3
  lr_schedule: {end: 0.01}

suggested:
  epsilon_steps: 10_000
  steps: 100_000
  num_envs: 16
