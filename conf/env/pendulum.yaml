# @package _global_
# Swing a pendulum up with a continuous torque; above −200 is good.
defaults:
  - gym
  - _self_
  - override /tuned_for: pendulum

env:
  id: Pendulum-v1
