# @package _global_
# Hop forward on one leg, with 3 joints. Needs the mujoco extra.
defaults: [mujoco, _self_]

env:
  id: Hopper-v5
