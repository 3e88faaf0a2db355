# @package _global_
# Cooperative: each player sees only its own card, and all must name the highest.
defaults:
  - _self_
  - override /tuned_for: high_card

env:
  _target_: rlx.envs.builtin.cards:HighCard
  players: 2
  cards: 4
  rounds: 10
  num_envs: ${suggested.num_envs}
