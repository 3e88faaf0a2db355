# @package _global_
# Tabular control from the returns of whole episodes.
defaults:
  - /family/tabular
  - _self_
  - optional /tuned/monte_carlo@_global_: ${tuned_for}

algo:
  method: monte_carlo
