# @package _global_
# A point is decided within some 50 steps, so a short horizon and a fresh replay learn it soonest.
defaults: [atari, _self_]

algo:
  gamma: 0.97
  v_min: -3
  v_max: 3
  target_every: 256
  epsilon: {end: 0.005}
  learning_starts: 3_000
  train_every: 16
  overlap: auto
  batch_size: 64
  lr: 1e-3
  lr_schedule: {end: 0.02}
  average_steps: 12_000

suggested:
  epsilon_steps: 15_000
  steps: 500_000
  num_envs: 32
  capacity: 50_000
