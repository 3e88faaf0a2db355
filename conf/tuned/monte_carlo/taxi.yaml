# @package _global_
algo: {lr: 0.05, gamma: 0.95, epsilon: {end: 0.1, steps: 10_000_000}}
suggested: {steps: 20_000_000}
