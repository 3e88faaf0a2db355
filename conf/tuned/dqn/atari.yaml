# @package _global_
algo:
  normalise_observations: false
  normalise_returns: false
  kappa: 1.0
  v_min: -10
  v_max: 10
  target_every: 1_000
  tau: 0.005
  epsilon: {end: 0.01}
  learning_starts: 10_000
  train_every: 4
  batch_size: 32
  lr: 1e-4
  adam_eps: 1e-6
  max_grad_norm: 10.0
  lr_schedule: {end: 1.0}

suggested:
  epsilon_steps: 100_000
  loss: {none: huber}
  steps: 10_000_000
  num_envs: 16
  hidden: [256, 256]
  capacity: 100_000
