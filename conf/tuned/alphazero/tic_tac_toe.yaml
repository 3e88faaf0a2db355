# @package _global_
algo:
  simulations: 32
  eval_simulations: 32
  noise_alpha: 1.0
  noise_share: 0.4
  temperature: 1.5
  temperature_moves: 6
  window: 20_000
  learning_starts: 1_000
  train_every: 64
  lr: 3e-3

suggested:
  steps: 30_000
  num_envs: 128
  blocks: 1
