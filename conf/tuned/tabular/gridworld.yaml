# @package _global_
suggested:
  epsilon_steps: 250_000
