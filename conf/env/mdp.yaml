# @package _global_
# A finite MDP of your own, from a YAML file: env.file=my_mdp.yaml.
env:
  _target_: rlx.envs.mdp.file:FileTask
  file: ???
  checksum: null  # Of the model. A run notes it, and refuses a file that has changed since.
  num_envs: ${suggested.num_envs}
  time_limit: 1_000
