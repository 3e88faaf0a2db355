# @package _global_
algo:
  gamma: 0.98
  tau: 0.03
  batch_size: 64
  lr: 3e-3
  actor_lr: 3e-3

eval:
  every: 2_000

suggested:
  steps: 8_000
  num_envs: 8
  hidden: [64, 64]
