# @package _global_
# CartPole with noisy rewards and ten copies of each action, which invites overestimation.
defaults:
  - gym
  - _self_
  - override /tuned_for: noisy_cartpole

env:
  id: NoisyCartPole-v0
