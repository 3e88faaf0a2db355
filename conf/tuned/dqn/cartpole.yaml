# @package _global_
# Safe states are all worth about the same, so small errors decide the policy. One layer and a high rate
# give a smooth Q, which lets the cart drift off the track far less often than a deeper network does.
algo:
  normalise_observations: false
  normalise_returns: false
  value_scale: 5
  kappa: 100  # A fall is rare and costs 100. A Huber loss that caps its pull lets the cart drift.
  target_every: 640
  epsilon: {end: 0.08}
  lr: 2.5e-2
  lr_schedule:
    end: 0.002
    steps: ${suggested.steps}
  head_start: ${rlx.share:6,7,${suggested.steps}}

eval:
  every: 20_000

suggested:
  epsilon_steps: 40_000
  steps: 280_000
  hidden: [128]
  layer_norm: false
  capacity: 280_000
