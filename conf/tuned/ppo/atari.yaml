# @package _global_
algo: {train_every: 1_024, epochs: 4, clip: 0.1, entropy_bonus: 0.01, lr: 2.5e-4}
