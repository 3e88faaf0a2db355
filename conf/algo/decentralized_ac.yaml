# @package _global_
# Each agent's actor and Q critic see only its own observation.
defaults:
  - /family/multi_agent
  - _self_

algo:
  actor_sees: own
  critic_sees: own
