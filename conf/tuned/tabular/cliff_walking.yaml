# @package _global_
algo:
  lr: 0.5
  lr_schedule: {end: 0.02}
  epsilon: {start: 0.1}
