# @package _global_
# Multi-agent PPO: each agent's value is of the global state (Yu et al., 2022).
defaults:
  - ippo
  - _self_

algo:
  critic_sees: state
