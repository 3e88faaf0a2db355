# @package _global_
algo:
  train_every: 512
