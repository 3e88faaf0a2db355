# @package _global_
algo:
  gamma: 0.99
  n_step: 1
  tau: 0.01             # How far each target network moves at a time.
  actor_every: 1        # Critic updates for each of the actor's.
  learning_starts: ${rlx.min:5_000,${rlx.share:1,10,${suggested.steps}}}  # Until then, actions are uniformly random.
  train_every: 1        # Steps between rounds of learning, whatever env.num_envs is.
  updates: 1            # Gradient steps in each round.
  batch_size: 128
  lr: 2e-3              # The critics'.
  actor_lr: 1e-3
  lr_schedule:          # A factor on both.
    start: 1.0
    end: 0.05
    steps: ${suggested.steps}
    decay: linear
  adam_eps: 1e-8
  max_grad_norm: null   # For each seed.
  normalise_observations: true  # Vectors, by their running mean and deviation.
  value_scale: 10.0     # A critic's output is multiplied by this, so that large values need no large weights.
  average_steps: 0      # Evaluate and save a moving average of the actor's weights, over about so many steps.
  dataset: null         # A Minari data set of expert play, to pretrain on: its folder or its id.
  pretrain_updates: 5_000
  expert_every: 1       # Afterwards, one more update on it in every so many rounds; 0 for none.
  imitation_weight: 0.4 # On those batches: of the squared distance from the expert's action, in units of the mean |Q|.

eval:
  episodes: 10

suggested:
  num_envs: 4
  hidden: [128, 128]
  layer_norm: true
