# @package _global_
algo: {gamma: 0.997, gae_lambda: 0.97, entropy_bonus: 0.005, train_every: 4_096}
suggested: {steps: 700_000}
