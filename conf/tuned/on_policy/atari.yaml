# @package _global_
algo:
  shared_torso: true
  normalise_returns: false

suggested:
  steps: 10_000_000
  num_envs: 16
