# @package _global_
algo:
  lr: 0.5
  epsilon: {end: 0.02}

suggested:
  epsilon_steps: 1_000_000
  steps: 3_000_000
