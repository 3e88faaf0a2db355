# @package _global_
algo:
  gamma: 0.98
  target_every: 512
  epsilon: {end: 0.005}
  learning_starts: 3_000
  train_every: 16
  overlap: true
  batch_size: 64
  lr: 1e-3
  lr_schedule:
    end: 0.25
    steps: ${rlx.share:4,5,${suggested.steps}}
  average_steps: 8_000

suggested:
  epsilon_steps: 15_000
  steps: 500_000
  num_envs: 32
  capacity: 50_000
  alpha: 0.5
