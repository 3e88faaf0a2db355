# @package _global_
algo:
  target_every: 40
  epsilon: {end: 0.04, steps: 10_000}
  lr: 5e-3
  lr_schedule: {end: 0.002, steps: 60_000}

suggested:
  steps: 60_000
