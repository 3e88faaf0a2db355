# @package _global_
# Any Gymnasium environment: env.id=Name-v0, or my_module:Name-v0, or a class or function in my_module.
env:
  _target_: rlx.envs.adapters.gym:GymTask
  id: ???
  kwargs: {}
  num_envs: ${suggested.num_envs}
  time_limit: null  # In steps; null keeps the one that the environment was registered with.
  rescale: false    # Map bounded observations to [−1, 1].
  action_mask: auto # Where the mask is: info, method or observation; or none.
  wrappers: []      # From the inside out. Each is module:Name, or a mapping with _target_ and arguments.
  frame_stack: 1    # The agent sees the last so many observations.
  workers: auto     # Processes that step the copies. It never changes a result.
  worker_timeout: 60  # Seconds without an answer, after which a worker counts as hung.
