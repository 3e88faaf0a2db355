# @package _global_
# A point is decided within some 50 steps, so a short horizon and a fresh replay learn it soonest.
defaults: [atari, _self_]

algo:
  gamma: 0.98
  v_min: -3
  v_max: 3
  target_every: 256
  epsilon: {end: 0.005}
  learning_starts: 3_000
  train_every: 8
  overlap: auto
  batch_size: 64
  lr: 5e-4
  lr_schedule: {end: 0.2}
  average_steps: 8_000

suggested:
  epsilon_steps: 15_000
  steps: 450_000
  num_envs: 32
  capacity: 50_000
