# @package _global_
suggested:
  gamma: 0.9
