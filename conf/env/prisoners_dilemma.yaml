# @package _global_
# Self-interested: defecting, the second action, pays each more, and leaves both with less.
defaults:
  - matrix
  - _self_

env:
  payoffs:
    - [[3, 3], [0, 5]]
    - [[5, 0], [1, 1]]
