# @package _global_
# Soft actor-critic, with a learned temperature (Haarnoja et al., 2018).
defaults:
  - /family/continuous
  - _self_
  - optional /tuned/continuous@_global_: ${tuned_for}
  - optional /tuned/sac@_global_: ${tuned_for}

algo:
  _target_: rlx.algorithms.continuous:SAC
  temperature: 0.2        # α at the start: what a nat of entropy is worth in reward.
  learn_temperature: true
  target_entropy: -1.0    # For each dimension of an action in [−1, 1]. Uniform play has the most, log 2.
