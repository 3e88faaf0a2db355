# @package _global_
# A repeated game of two, from a table of [row's, column's] payoffs: env.payoffs=[[[1,1],[0,0]],[[0,0],[1,1]]].
defaults:
  - _self_
  - override /tuned_for: matrix

env:
  _target_: rlx.envs.builtin.matrix:MatrixGame
  payoffs: ???
  rounds: 10
  num_envs: ${suggested.num_envs}
