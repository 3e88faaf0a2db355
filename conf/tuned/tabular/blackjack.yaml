# @package _global_
algo:
  lr: null

suggested:
  epsilon_steps: 200_000
  steps: 300_000
  num_envs: 64
