# @package _global_
# Any Gymnasium environment: env.id=Name-v0, or env.id=my_module:Name-v0.
env:
  _target_: rlx.envs.adapters.gym:GymTask
  id: ???
  kwargs: {}
  num_envs: ${suggested.num_envs}
  time_limit: null  # In steps; null keeps the one that the environment was registered with.
  rescale: false    # Map bounded observations to [−1, 1].
  action_mask: auto # Where the mask is: info, method or observation; or none.
