# @package _global_
algo: {train_every: 1_024, entropy_bonus: 0.001}
suggested: {steps: 150_000}
