# @package _global_
# Proximal policy optimisation (Schulman et al., 2017).
defaults:
  - /family/on_policy
  - _self_
  - optional /tuned/ppo@_global_: ${tuned_for}

algo:
  actor: advantage
  critic: state
  target: gae
  clip: 0.2
  normalise_advantages: true
  train_every: 2_048
  epochs: 8
  batch_size: 128
  gae_lambda: 0.97
  lr: 2e-3
