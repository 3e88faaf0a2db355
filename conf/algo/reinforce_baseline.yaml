# @package _global_
# REINFORCE with a learned state value taken off the return.
defaults:
  - /family/on_policy
  - _self_
  - optional /tuned/reinforce_baseline@_global_: ${tuned_for}

algo:
  actor: advantage
  critic: state
  target: monte_carlo
  train_every: 2_048
  entropy_bonus: 0.003
  lr: 3e-3
