# @package _global_
# No memory, stacked frames, a GRU and an LSTM, on a task that needs the last moment and one that needs the distant past.
defaults:
  - override /algo: ppo

hydra:
  sweeper:
    params:
      env: cartpole_no_velocity,recall

variants:
  no_memory: [network=mlp]
  four_frames: [network=mlp, env.frame_stack=4]
  gru: [network=gru]
  lstm: [network=lstm]

seeds: 10

eval:
  episodes: 50
