# @package _global_
# The textbook's 4×4 grid with two exits; env.layout=jumps is its 5×5 one.
defaults:
  - _self_
  - override /tuned_for: gridworld

env:
  _target_: rlx.envs.builtin.textbook:Gridworld
  layout: corners
  size: null  # Of a side, for corners.
  time_limit: null
  num_envs: ${suggested.num_envs}

suggested:
  gamma: ${oc.select:suggested.gamma_of.${env.layout},1.0}
  gamma_of: {jumps: 0.9}
