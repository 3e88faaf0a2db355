# @package _global_
algo:
  lr: 3e-3

eval:
  episodes: 100

suggested:
  gamma: 0.0  # No round bears on the next.
  steps: 64_000
  num_envs: 128
