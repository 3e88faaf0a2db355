# @package _global_
algo: {train_every: 1_024, epochs: 4, batch_size: 256, gae_lambda: 0.95, clip: 0.1, entropy_bonus: 0.01, lr: 2.5e-4}
