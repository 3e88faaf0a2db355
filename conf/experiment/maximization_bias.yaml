# @package _global_
# Q-learning is drawn to noisy losing actions, and Double Q-learning is not.
defaults:
  - override /env: maximization_bias

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: q_learning,double_q_learning

seeds: 10_000
episodes: 300

algo:
  epsilon: {start: 0.1, end: 0.1}
  lr: 0.1
  lr_schedule: {end: 1.0}

log:
  every: 1
eval:
  every: 0
  episodes: 1

findings:
  - {what: The share of episodes that take the noisy losing action, tag: train/first_action_mistakes, over: run}
