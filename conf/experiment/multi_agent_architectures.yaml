# @package _global_
# Decentralized, centralized and CTDE actor-critics, where only one agent sees the goal and only the other moves.
defaults:
  - override /env: speaker_listener

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: decentralized_ac,centralized_ac,ctde_ac

seeds: 3

eval:
  episodes: 100

suggested:
  steps: 150_000
