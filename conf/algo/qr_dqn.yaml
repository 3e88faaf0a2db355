# @package _global_
# DQN that learns quantiles of the return (Dabney et al., 2018).
defaults:
  - dqn
  - _self_
  - optional /tuned/qr_dqn@_global_: ${tuned_for}

algo:
  distribution: quantile
  atoms: 32
