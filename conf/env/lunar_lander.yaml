# @package _global_
# Land between the flags; 200 counts as solved. Needs the box2d extra.
defaults:
  - gym
  - _self_
  - override /tuned_for: lunar_lander

env:
  id: LunarLander-v3
