# @package _global_
# Walk along a cliff at −1 a step; the best score is −13.
defaults:
  - gym
  - _self_
  - override /tuned_for: cliff_walking

env:
  id: CliffWalking-v1

eval:
  max_steps: 200

suggested:
  gamma: 1.0
