# @package _global_
# Fit a policy to recorded actions: algo.dataset=FOLDER. A step is one example.
defaults:
  - _self_
  - override /replay: none

algo:
  _target_: rlx.algorithms.policy_gradient.cloning:BehaviorCloning
  dataset: null  # A Minari data set: its folder or its id.
  held_out: 0.1  # The share of its episodes that is only measured on.
  normalise_observations: true
  batch_size: 128
  lr: 1e-3
  lr_schedule:
    start: 1.0
    end: 0.02
    steps: ${suggested.steps}
    decay: linear
  adam_eps: 1e-8
  max_grad_norm: 10.0

log:
  every: auto
eval:
  every: auto

suggested:
  steps: 512_000
