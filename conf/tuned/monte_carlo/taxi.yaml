# @package _global_
algo: {lr: 0.05, gamma: 0.95, epsilon: {end: 0.1}}
suggested: {epsilon_steps: 10_000_000, steps: 20_000_000}
