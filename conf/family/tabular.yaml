# @package _global_
defaults:
  - _self_
  - optional /tuned/tabular@_global_: ${tuned_for}
  - override /network: table
  - override /replay: none

algo:
  _target_: rlx.algorithms.tabular.learner:Tabular
  method: ???
  gamma: ${suggested.gamma}
  double: false         # q_learning: two tables, of which one picks the next action and the other evaluates it.
  n_step: 1
  visit: first          # monte_carlo: or every.
  lr: 0.1               # null averages all targets so far. For cross_entropy, the weight of the new policy.
  lr_schedule:          # A factor on lr.
    start: 1.0
    end: 0.1
    steps: ${suggested.steps}
    decay: linear       # Or multiplicative.
  epsilon:
    start: 1.0
    end: 0.1
    steps: ${rlx.min:${suggested.epsilon_steps},${suggested.steps}}
    decay: linear
  initial_value: 0.0
  batch_size: 4         # With a replay, the stored transitions for each step. For cross_entropy, the episodes.
  percentile: 70        # cross_entropy: of the returns, at or above which an episode is kept.
  dataset: null         # A Minari data set to pretrain on: its folder or its id.
  pretrain_epochs: 100

log:
  every: auto
eval:
  every: auto

suggested:
  steps: 500_000
  num_envs: 1
