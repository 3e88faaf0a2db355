# @package _global_
algo:
  lr: 0.2
  lr_schedule: {end: 0.02}
  epsilon: {end: 0.02}

suggested:
  epsilon_steps: 1_000_000
  steps: 2_000_000
  num_envs: 128
  bins: [3, 3, 8, 8]
  bounds: [[-2.4, 2.4], [-1.5, 1.5], [-0.21, 0.21], [-2, 2]]
