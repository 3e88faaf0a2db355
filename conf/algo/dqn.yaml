# @package _global_
# Replay and a target network (Mnih et al., 2015).
defaults:
  - _self_
  - optional /tuned/dqn@_global_: ${tuned_for}
  - override /pong_network: small_cnn

algo:
  _target_: rlx.algorithms.dqn:DQN
  gamma: 0.99
  n_step: 1
  double: false         # The online network picks the next action, and the target network evaluates it.
  dueling: false        # mean (or true), or max: what is subtracted from the advantages. Or uncentred.
  distribution: none    # Or categorical, or quantile: learn the whole distribution of the return.
  atoms: 51             # Of a distribution.
  v_min: null           # categorical: the lowest and the highest return. null widens as needed.
  v_max: null
  kappa: 15.0           # huber and quantile: the error at which the loss turns linear, in the units that are learned.
  heads: 1              # Above 1, one head acts for a whole episode, and the heads vote in evaluation.
  mask_probability: 1.0 # That a head may learn from a transition.
  prior_scale: 0.0      # The weight of a fixed random network that is added to the learned one.
  noisy: false          # Dense layers learn their own noise.
  noise_scale: 0.5      # Its initial size.
  normalise_observations: true  # Vectors, by their running mean and deviation.
  normalise_returns: true       # Learn values in units of 1/30 of the largest return so far.
  value_scale: 1.0      # The network's output is multiplied by this, so that large values need no large weights.
  loss: ${oc.select:suggested.loss.${algo.distribution},null}  # squared or huber. A distribution has its own.
  target: periodic      # Or average, or none.
  target_every: 256     # periodic: steps between copies.
  tau: null             # average: how far the target moves after each update. null lags by target_every.
  epsilon:
    start: 1.0
    end: 0.05
    steps: ${rlx.min:${suggested.epsilon_steps},${suggested.steps}}
    decay: linear       # Or multiplicative.
  learning_starts: 1_000
  train_every: 16       # Steps between rounds of learning, whatever env.num_envs is.
  updates: 1            # Gradient steps in each round.
  overlap: false        # A second core samples, computes target Q and steps the environments. auto: where it can.
  batch_size: 128
  lr: 2e-3
  lr_schedule:          # A factor on lr.
    start: 1.0
    end: 0.01
    steps: ${rlx.sum:${suggested.steps},${rlx.if:${algo.dataset},${algo.head_start},0}}
    decay: linear
  adam_eps: 1e-8
  max_grad_norm: null   # For each seed; null for no clipping.
  average_steps: 0      # Evaluate and save a moving average of the weights, over about so many steps.
  dataset: null         # A Minari data set of expert play, to pretrain on: its folder or its id.
  pretrain_updates: 2_000
  head_start: ${oc.select:algo.epsilon.steps,0}  # The schedules then begin so many steps in, past the random play.
  expert_every: 1       # Afterwards, one more update on it in every so many rounds; 0 for none.
  margin: 0.8           # By how much the expert's action should beat the others.

eval:
  every: auto

suggested:
  steps: 500_000
  num_envs: 32
  capacity: 50_000
  epsilon_steps: 20_000
  layer_norm: true
  loss: {none: squared}
