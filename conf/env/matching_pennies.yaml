# @package _global_
# Competitive: row wins if the coins match, and column if they do not.
defaults:
  - matrix
  - _self_

env:
  payoffs:
    - [[1, -1], [-1, 1]]
    - [[-1, 1], [1, -1]]
