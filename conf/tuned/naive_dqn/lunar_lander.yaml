# @package _global_
algo:
  learning_starts: 0
  train_every: 32
  epsilon: {end: 0.02}

suggested:
  steps: 600_000
