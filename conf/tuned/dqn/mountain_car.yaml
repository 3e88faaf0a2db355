# @package _global_
# Random play never reaches the flag. A greedy policy that holds still for an episode soon does,
# so ε is small, and few environments keep the updates within an episode few.
algo:
  normalise_observations: false
  normalise_returns: false
  kappa: 1.0
  target_every: 600
  epsilon: {end: 0.02}
  train_every: 4
  batch_size: 64
  lr: 3e-3
  max_grad_norm: 10.0
  average_steps: 10_000

eval:
  every: 20_000

suggested:
  epsilon_steps: 1_000
  steps: 200_000
  num_envs: 2
