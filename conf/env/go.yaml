# @package _global_
# Go with area scoring, on a board of 5 to 19 lines: env.size=9.
defaults:
  - _self_
  - override /tuned_for: go

env:
  _target_: rlx.envs.builtin.board:Go
  size: 9
  komi: 7.5
  opponent: rollouts:300  # For eval/return, and for methods with no self-play: random, or rollouts:N.
  num_envs: ${suggested.num_envs}
