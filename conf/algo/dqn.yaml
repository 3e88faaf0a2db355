# @package _global_
# Replay and a target network (Mnih et al., 2015).
defaults:
  - _self_
  - optional /tuned/dqn@_global_: ${tuned_for}

algo:
  _target_: rlx.algorithms.dqn:DQN
  gamma: 0.99
  n_step: 1
  double: false         # The online network picks the next action, and the target network prices it.
  dueling: false        # mean (or true), or max: what is subtracted from the advantages.
  value_scale: 1.0      # Q is this times the network's output, so that large values need no large weights.
  loss: squared         # Or huber.
  target: periodic      # Or average, or none.
  target_every: 200     # periodic: steps between copies.
  tau: 0.005            # average: how far the target moves after each update.
  epsilon:
    start: 1.0
    end: 0.05
    steps: 20_000
    decay: linear       # Or multiplicative.
  learning_starts: 1_000
  train_every: 4        # Steps between rounds of learning, whatever env.num_envs is.
  updates: 1            # Gradient steps in each round.
  batch_size: 64
  lr: 1e-3
  lr_schedule:          # A factor on lr.
    start: 1.0
    end: 0.05
    steps: 100_000
    decay: linear
  adam_eps: 1e-8
  max_grad_norm: 10.0   # For each seed; null for no clipping.

# Numbers for the other groups. Their files take these up, so a file of your own is never overruled.
suggested:
  steps: 100_000
  num_envs: 8
  hidden: [64, 64]
  layer_norm: true
  capacity: 100_000
