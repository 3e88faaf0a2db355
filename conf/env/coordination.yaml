# @package _global_
# Cooperative: both are paid for choosing alike, and more for the first choice.
defaults:
  - matrix
  - _self_

env:
  payoffs:
    - [[2, 2], [0, 0]]
    - [[0, 0], [1, 1]]
