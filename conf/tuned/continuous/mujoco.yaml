# @package _global_
# A step costs about a tenth of the arithmetic of the papers' 256-256 networks, batch of 256 and update for each step.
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
