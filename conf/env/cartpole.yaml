# @package _global_
# Balance a pole on a cart; the best score is 500.
defaults:
  - gym
  - _self_
  - override /tuned_for: cartpole

env:
  id: CartPole-v1
