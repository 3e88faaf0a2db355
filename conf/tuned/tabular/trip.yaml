# @package _global_
algo:
  initial_value: [1000, 600, 0]  # The driver's first guesses.
  lr: 0.5
  lr_schedule: {end: 1.0}

suggested:
  steps: 100
