# @package _global_
# Run forward on two legs, with 6 joints and no way to fall. Needs the mujoco extra.
defaults: [mujoco, _self_]

env:
  id: HalfCheetah-v5
