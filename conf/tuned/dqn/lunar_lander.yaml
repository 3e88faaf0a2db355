# @package _global_
algo:
  normalise_observations: false
  normalise_returns: false
  kappa: 1.0
  value_scale: 10

eval:
  every: 50_000
