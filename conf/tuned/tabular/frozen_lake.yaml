# @package _global_
algo:
  epsilon: {steps: 1_000_000}
  lr_schedule: {end: 0.02}

eval:
  episodes: 100

suggested:
  steps: 4_000_000
