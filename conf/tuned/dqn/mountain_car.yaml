# @package _global_
# Random play never reaches the flag. A greedy policy that holds still for an episode soon does,
# so ε is small, and few environments keep the updates within an episode few.
algo:
  target_every: 600
  epsilon: {end: 0.02}
  lr: 3e-3
  lr_schedule: {end: 0.01}
  average_steps: 10_000

suggested:
  epsilon_steps: 1_000
  steps: 200_000
  num_envs: 2
  capacity: 50_000
