# @package _global_
algo:
  normalise_observations: false
  normalise_returns: false
  kappa: 1.0
  value_scale: 10
  train_every: 4
  target_every: 250
  epsilon: {end: 0.02}

eval:
  every: 20_000

suggested:
  epsilon_steps: 10_000
  steps: 100_000
  num_envs: 16
  capacity: 100_000
