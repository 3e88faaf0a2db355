# @package _global_
# Walk forward upright, with 6 joints. Needs the mujoco extra.
defaults: [mujoco, _self_]

env:
  id: Walker2d-v5
