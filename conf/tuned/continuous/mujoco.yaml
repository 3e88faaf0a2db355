# @package _global_
suggested:
  steps: 300_000
