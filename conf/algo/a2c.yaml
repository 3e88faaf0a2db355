# @package _global_
# Advantage actor-critic, with a state critic and GAE (Mnih et al., 2016).
defaults:
  - /family/on_policy
  - _self_
  - optional /tuned/a2c@_global_: ${tuned_for}

algo:
  actor: advantage
  critic: state
  target: gae
  entropy_bonus: 0.001
  lr: 2e-3
