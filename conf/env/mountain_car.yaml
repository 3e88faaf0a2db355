# @package _global_
# Rock a weak car out of a valley, at −1 a step.
defaults:
  - gym
  - _self_
  - override /tuned_for: mountain_car

env:
  id: MountainCar-v0
  rescale: true
