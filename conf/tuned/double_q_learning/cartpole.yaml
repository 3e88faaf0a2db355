# @package _global_
# Each of the two tables gets half of the updates.
algo: {lr: 0.4}
suggested: {epsilon_steps: 2_000_000, steps: 4_000_000}
