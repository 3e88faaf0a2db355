# @package _global_
algo:
  gae_lambda: 0.9
  entropy_bonus: 0.003  # Without it the policy's deviation shrinks early, and the gait stops improving.
  train_every: 2_048
  epochs: 10
  batch_size: 128
  lr: 6e-4

suggested:
  steps: 1_000_000
  num_envs: 16
