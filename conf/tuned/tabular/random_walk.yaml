# @package _global_
algo:
  initial_value: 0.5
  lr: 0.05
  lr_schedule: {end: 0.02, decay: multiplicative}

suggested:
  steps: 100_000
