# @package _global_
# CartPole that shows positions alone, so that it needs memory; the best score is 500.
defaults:
  - gym
  - _self_
  - override /tuned_for: memory

env:
  id: CartPoleNoVelocity-v1
