# @package _global_
algo:
  noise_alpha: 1.0
  temperature_moves: 12
  window: 50_000
  learning_starts: 2_000
  train_every: 48

suggested:
  steps: 200_000
  blocks: 3
