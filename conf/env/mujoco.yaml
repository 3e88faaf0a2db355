# @package _global_
# Any of Gymnasium's MuJoCo tasks: env.id=Swimmer-v5. Needs the mujoco extra.
defaults:
  - gym
  - _self_
  - override /tuned_for: mujoco

env:
  _target_: rlx.envs.adapters.mujoco:MujocoTask
