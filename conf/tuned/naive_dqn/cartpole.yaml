# @package _global_
algo:
  gamma: 0.98
  value_scale: 10
  learning_starts: 0
  train_every: 64
  epsilon: {end: 0.2}
  lr: 1e-3

suggested:
  epsilon_steps: 20_000
  steps: 500_000
  num_envs: 64
  hidden: [64, 64]
  layer_norm: true
