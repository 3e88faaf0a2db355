# @package _global_
algo:
  target_every: 160
  epsilon: {end: 0.05}
  learning_starts: 160
  train_every: 8
  lr_schedule: {end: 1.0}

suggested:
  epsilon_steps: 2_000
  steps: 200_000
  hidden: [64]
  layer_norm: false
  capacity: 200_000
