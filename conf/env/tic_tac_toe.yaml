# @package _global_
# Three in a row.
defaults:
  - _self_
  - override /tuned_for: tic_tac_toe

env:
  _target_: rlx.envs.builtin.board:TicTacToe
  opponent: random  # For eval/return, and for methods with no self-play: random, or rollouts:N.
  num_envs: ${suggested.num_envs}
