# @package _global_
# The policy gradient, weighted by the observed return (Williams, 1992).
defaults:
  - /family/on_policy
  - _self_
  - optional /tuned/reinforce@_global_: ${tuned_for}

algo:
  actor: return
  critic: none
  target: monte_carlo
  train_every: 2_048
  lr: 3e-3
