# @package _global_
algo:
  gamma: 0.98
  target_every: 600
  epsilon: {end: 0.05, steps: 20_000}
  lr: 3e-3
  lr_schedule: {end: 0.01, steps: 200_000}

suggested:
  steps: 200_000
  num_envs: 16
  capacity: 20_000
