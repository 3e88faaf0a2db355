# @package _global_
algo:
  noise_alpha: 1.0
  temperature: 1.5
  temperature_moves: 14
  window: 60_000
  learning_starts: 2_000
  train_every: 24
  batch_size: 128

suggested:
  steps: 230_000
