# @package _global_
# Noisy losing actions that look good to a maximum.
defaults:
  - _self_
  - override /tuned_for: maximization_bias

env:
  _target_: rlx.envs.builtin.textbook:MaximizationBias
  choices: 10
  num_envs: ${suggested.num_envs}

suggested:
  gamma: 1.0
