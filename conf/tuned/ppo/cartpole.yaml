# @package _global_
algo: {train_every: 1_024, entropy_bonus: 0.01}
suggested: {steps: 200_000}
