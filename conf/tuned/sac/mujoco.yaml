# @package _global_
algo:
  actor_every: 2
  temperature: 1.0
  target_entropy: -0.5
