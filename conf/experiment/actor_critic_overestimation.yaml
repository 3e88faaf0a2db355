# @package _global_
# How far DDPG, TD3 and SAC overestimate on Hopper, after Fujimoto et al. (2018). Needs the mujoco extra.
defaults:
  - override /env: hopper

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: ddpg,td3,sac

seeds: 3
steps: 60_000
eval:
  every: 5_000
  episodes: 3

findings:
  - {what: How far predicted values exceed the return that follows at the end, tag: value/overestimation}
  - {what: The return at the end, tag: eval/return}
