# @package _global_
algo:
  epsilon: {steps: 250_000}
