# @package _global_
algo: {train_every: 80, entropy_bonus: 0.01, lr: 2.5e-4}
