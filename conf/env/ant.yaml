# @package _global_
# Run forward on four legs, with 8 joints. Needs the mujoco extra.
defaults: [mujoco, _self_]

env:
  id: Ant-v5
