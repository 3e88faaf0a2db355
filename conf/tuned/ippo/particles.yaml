# @package _global_
algo:
  gae_lambda: 0.5
  entropy_bonus: 0.02
  lr: 2e-3

suggested:
  gamma: 0.85
  steps: 300_000
