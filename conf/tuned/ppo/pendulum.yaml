# @package _global_
algo: {lr: 2e-3}
suggested: {steps: 200_000}
