# @package _global_
algo:
  lr: 0.5
  epsilon: {end: 0.02, steps: 1_000_000}

suggested:
  steps: 3_000_000
