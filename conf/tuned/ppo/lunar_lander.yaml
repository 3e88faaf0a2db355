# @package _global_
algo: {gamma: 0.997, entropy_bonus: 0.005, train_every: 4_096, batch_size: 256, lr: 1e-3}
suggested: {steps: 700_000}
