# @package _global_
algo: {gae_lambda: 0.8}
suggested: {steps: 1_000_000}
