# @package _global_
algo:
  entropy_bonus: 0.0
  normalise_observations: false
  train_every: 128
  lr: 1e-2
  critic_lr: 1e-1
  lr_schedule:
    end: 1.0

suggested:
  gamma: 0.0  # No round bears on the next.
  steps: 64_000
  num_envs: 128
  hidden: []
