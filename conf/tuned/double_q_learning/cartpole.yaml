# @package _global_
# Each of the two tables gets half of the updates.
algo: {lr: 0.4, epsilon: {steps: 2_000_000}}
suggested: {steps: 4_000_000}
