# @package _global_
# Safe states are all worth about the same, so small errors decide the policy. One layer and a high rate
# give a smooth Q, which lets the cart drift off the track far less often than a deeper network does.
algo:
  value_scale: 5
  max_grad_norm: null
  batch_size: 128
  train_every: 16
  target_every: 640
  epsilon: {end: 0.08}
  lr: 2.5e-2
  lr_schedule:
    end: 0.002
    steps: ${suggested.steps}
  head_start: ${rlx.share:6,7,${suggested.steps}}

suggested:
  epsilon_steps: 40_000
  steps: 280_000
  num_envs: 32
  hidden: [128]
  layer_norm: false
  capacity: 280_000
