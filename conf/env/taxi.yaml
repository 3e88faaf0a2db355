# @package _global_
# Fetch and deliver a passenger; the best mean score is 7.9.
defaults:
  - gym
  - _self_
  - override /tuned_for: taxi

env:
  id: Taxi-v4
