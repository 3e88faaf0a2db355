# @package _global_
algo:
  lr: 0.3
  lr_schedule: {end: 0.05}
  epsilon: {start: 0.1, end: 0.0}

suggested:
  epsilon_steps: 500_000
  steps: 1_000_000
  num_envs: 64
  bins: 20
