# @package _global_
# Decentralized, centralized and CTDE actor-critics, on a task where each agent needs what the other sees.
defaults:
  - override /env: high_card

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: decentralized_ac,centralized_ac,ctde_ac

seeds: 10

eval:
  every: 2_560
