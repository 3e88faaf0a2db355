# @package _global_
# Cloning, self-play, a value network and tree search (Silver et al., 2016). A step is one game.
defaults:
  - _self_
  - optional /tuned/alphago@_global_: ${tuned_for}
  - override /network: resnet
  - override /replay: none

algo:
  _target_: rlx.algorithms.board.alphago:AlphaGo
  records:
    folder: null        # Of SGF files. With none, `player` plays `games` against itself.
    games: 1_500
    player: search      # The built-in one; or an engine, as gnugo:LEVEL or gtp:COMMAND.
    simulations: 200    # Of the built-in one, for each move.
    random_moves: 6     # Each game opens with up to so many, which are not learned.
    timeout: 60         # Seconds for an engine to answer.
  # Each stage learns from so many `positions` for each of its `games`, while its lr falls to a twentieth.
  cloning: {games: 12_000, positions: 64, lr: 3e-3}
  self_play: {games: 8_000, positions: 16, lr: 3e-4}
  value:
    games: ${rlx.rest:${steps},${suggested.games_before_value},40_000}  # What a budget that is given leaves.
    positions: 16
    lr: 2e-3
  rollout_lr: 0.03
  pool_every: 512       # Games of self-play between frozen copies.
  pool_size: 16
  window: 1_000_000     # The latest moves, which the value network learns from.
  batch_size: 256       # In cloning and for the value network. Self-play takes one step for env.num_envs games.
  max_grad_norm: 5.0
  simple_search: false  # Score by Q + c·π/(1+N), sample the replies, roll out by the policy network, keep no tree.
  exploration: 1.5      # c.
  mix: 0.5              # λ: the rollout's share of a leaf's value.
  prior_temperature: 1.3
  eval_simulations: 16    # For each move: in training's evaluations,
  play_simulations: 2_000 # and in rlx eval, play and gtp.

log:
  every: auto
eval:
  every: auto

suggested:
  games_to_record: ${rlx.if:${algo.records.folder},0,${algo.records.games}}
  games_before_value: ${rlx.sum:${suggested.games_to_record},${algo.cloning.games},${algo.self_play.games}}
  steps: ${rlx.sum:${suggested.games_before_value},${algo.value.games}}
  num_envs: 64
