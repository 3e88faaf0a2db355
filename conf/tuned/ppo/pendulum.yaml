# @package _global_
algo: {gamma: 0.98}
suggested: {steps: 300_000}
