# @package _global_
algo:
  gae_lambda: 0.5
  entropy_bonus: 0.02
  lr: 2e-3
  critic_lr: 3e-3
  lr_schedule:
    end: 0.1

suggested:
  steps: 300_000
  num_envs: 64
  hidden: [64, 64]
