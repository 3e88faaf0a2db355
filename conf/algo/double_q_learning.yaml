# @package _global_
# Q-learning with two tables, each of which evaluates the other's choice (van Hasselt, 2010).
defaults:
  - q_learning
  - _self_
  - optional /tuned/double_q_learning@_global_: ${tuned_for}

algo:
  double: true
