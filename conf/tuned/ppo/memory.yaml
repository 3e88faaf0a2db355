# @package _global_
algo: {batch_size: 256, gae_lambda: 0.95, lr: 1e-3}
suggested: {steps: 80_000}
