# @package _global_
# Swing a two-link arm up, at −1 a step.
defaults:
  - gym
  - _self_
  - override /tuned_for: acrobot

env:
  id: Acrobot-v1
