# @package _global_
# Central training, local execution: Q critics see everything, and actors their own observation.
defaults:
  - /family/multi_agent
  - _self_

algo:
  actor_sees: own
  critic_sees: all
