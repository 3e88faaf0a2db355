# @package _global_
# Hit or stick; the best mean score is about −0.04. It has no model.
defaults:
  - gym
  - _self_
  - override /tuned_for: blackjack

env:
  id: Blackjack-v1

eval:
  episodes: 1_000

suggested:
  gamma: 1.0
