# @package _global_
# Tree search and one network, taught by self-play alone (Silver et al., 2018). A step is one move.
defaults:
  - _self_
  - optional /tuned/alphazero@_global_: ${tuned_for}
  - override /network: resnet
  - override /replay: none

algo:
  _target_: rlx.algorithms.board.alphazero:AlphaZero
  simulations: 64         # For each move: in self-play,
  eval_simulations: 64    # in training's evaluations,
  play_simulations: 800   # and in rlx eval, play and gtp.
  exploration: 2.0        # c, in Q + c·π·√ΣN/(1+N).
  prove_results: true     # Where the tree holds a forced win or loss, use it and search there no more.
  noise_share: 0.25       # Of the root's priors in self-play, given to Dirichlet noise.
  noise_alpha: 0.15
  temperature: 1.0        # Early moves are drawn in proportion to N^(1/temperature);
  temperature_moves: 16   # after so many, the most visited is played.
  window: 100_000         # The latest positions, which are learned from.
  learning_starts: 6_000
  train_every: 32
  batch_size: 256
  lr: 2e-3
  lr_schedule:            # A factor on lr.
    start: 1.0
    end: 0.1
    steps: ${suggested.steps}
    decay: linear
  max_grad_norm: 5.0

log:
  every: auto
eval:
  every: auto

suggested:
  steps: 400_000
  num_envs: 64
