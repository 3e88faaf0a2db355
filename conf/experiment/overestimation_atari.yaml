# @package _global_
# DQN against Double DQN on the games of van Hasselt et al. (2016), figure 3. For a cluster.
# The paper trained with RMSProp; rlx uses Adam, with the rate and epsilon usual for it (Hessel et al., 2018).
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: alien,space_invaders,time_pilot,zaxxon,wizard_of_wor,asterix
      algo: dqn,double_dqn
      seed: range(6)

steps: 50_000_000

env:
  game: asterix
  life_loss_terminal: true

algo:
  gamma: 0.99
  batch_size: 32
  train_every: 4
  learning_starts: 50_000
  target_every: 10_000
  epsilon: {start: 1.0, end: 0.1, steps: 1_000_000}
  lr: 6.25e-5
  adam_eps: 1.5e-4

replay:
  capacity: 1_000_000

eval:
  every: 1_000_000
  episodes: 25
  epsilon: 0.05

log:
  every: 50_000

findings:
  - {what: How far predicted values exceed the return that follows at the end, tag: value/overestimation}
  - {what: The return at the end, tag: eval/return}
