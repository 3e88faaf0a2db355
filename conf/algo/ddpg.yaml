# @package _global_
# Deep deterministic policy gradient (Lillicrap et al., 2016).
defaults:
  - /family/continuous
  - _self_
  - optional /tuned/continuous@_global_: ${tuned_for}

algo:
  _target_: rlx.algorithms.continuous:DDPG
  noise: 0.2             # The deviation that each step adds to the exploration noise, where actions span [−1, 1].
  noise_reversion: 0.15  # The share of that noise which each step forgets. At 1 it is plain Gaussian.
