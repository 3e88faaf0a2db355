# @package _global_
# Any PettingZoo parallel environment: env.id=module, which has parallel_env, or env.id=my_module:MyEnv.
env:
  _target_: rlx.envs.adapters.zoo:ZooTask
  id: ???
  kwargs: {}
  num_envs: ${suggested.num_envs}
  time_limit: null     # In steps, beside any limit of its own.
  use_state: true      # Give a critic of the global state its state(), if it has one, and not every observation.
  mixed_policy: false  # Evaluation draws actions, instead of taking the likeliest.
  workers: auto        # Processes that step the copies. It never changes a result.
  worker_timeout: 60   # Seconds without an answer, after which a worker counts as hung.
