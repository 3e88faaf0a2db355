# @package _global_
algo:
  normalise_observations: false
  normalise_returns: false
  kappa: 1.0
  target_every: 160
  epsilon: {end: 0.05}
  learning_starts: 160
  train_every: 8
  batch_size: 64
  lr: 1e-3
  lr_schedule: {end: 1.0}
  max_grad_norm: 10.0

eval:
  every: 20_000

suggested:
  epsilon_steps: 2_000
  steps: 200_000
  num_envs: 8
  hidden: [64]
  layer_norm: false
  capacity: 200_000
