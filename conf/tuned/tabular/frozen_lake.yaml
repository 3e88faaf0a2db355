# @package _global_
algo:
  lr_schedule: {end: 0.02}

eval:
  episodes: 100

suggested:
  epsilon_steps: 1_000_000
  steps: 4_000_000
