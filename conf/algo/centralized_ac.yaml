# @package _global_
# Each actor sees every observation, and each Q critic every action too.
defaults:
  - /family/multi_agent
  - _self_

algo:
  actor_sees: all
  critic_sees: all
