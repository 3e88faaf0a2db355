# @package _global_
# Four in a row, on 7 columns of 6.
defaults:
  - _self_
  - override /tuned_for: connect_four

env:
  _target_: rlx.envs.builtin.board:ConnectFour
  opponent: rollouts:300  # For eval/return, and for methods with no self-play: random, or rollouts:N.
  num_envs: ${suggested.num_envs}
