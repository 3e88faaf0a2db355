# @package _global_
# Sized for a CPU. SAC's paper has 256-256 networks, a batch of 256, and an update for each step.
algo:
  tau: 0.02
  learning_starts: ${rlx.min:10_000,${rlx.share:1,10,${suggested.steps}}}
  train_every: 2

eval:
  every: 50_000

suggested:
  steps: 300_000
  num_envs: 8
  layer_norm: false
  capacity: 1_000_000
