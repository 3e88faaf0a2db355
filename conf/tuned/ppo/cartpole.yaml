# @package _global_
algo: {train_every: 1_024, batch_size: 256, gae_lambda: 0.95, entropy_bonus: 0.01, lr: 1e-3}
suggested: {steps: 200_000}
