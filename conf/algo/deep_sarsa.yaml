# @package _global_
# Semi-gradient SARSA with a network, and no replay.
defaults:
  - /family/on_policy
  - _self_
  - optional /tuned/deep_sarsa@_global_: ${tuned_for}

algo:
  actor: none
  critic: per_action
  target: sampled
  train_every: 32
