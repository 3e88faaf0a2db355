# @package _global_
algo:
  train_every: 2_048
  epochs: 10
  batch_size: 128
  lr: 6e-4

suggested:
  steps: 1_000_000
  num_envs: 16
