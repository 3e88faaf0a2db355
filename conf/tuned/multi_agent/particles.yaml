# @package _global_
# With no baseline the gradient is mostly noise, and one hidden layer finds the signal in it soonest.
algo:
  lr: 3e-3
  critic_lr: 1e-2
  lr_schedule:
    end: 0.02

eval:
  episodes: 100

suggested:
  gamma: 0.85
  steps: 600_000
  num_envs: 128
  hidden: [128]
