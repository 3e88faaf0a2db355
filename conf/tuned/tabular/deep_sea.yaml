# @package _global_
algo:
  initial_value: 1.0  # Optimism explores where dithering cannot.
  lr: 1.0
  lr_schedule: {end: 1.0}
  epsilon: {start: 0.0, end: 0.0}
