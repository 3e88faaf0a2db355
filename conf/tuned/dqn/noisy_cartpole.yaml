# @package _global_
algo:
  normalise_observations: false
  normalise_returns: false
  kappa: 1.0
  gamma: 0.95
  target_every: 200
  train_every: 4
  batch_size: 32
  epsilon: {end: 0.1}
  lr_schedule: {end: 1.0}
  max_grad_norm: 10.0

eval:
  every: 20_000

suggested:
  epsilon_steps: 10_000
  steps: 100_000
  layer_norm: false
  capacity: 100_000
