# @package _global_
# DDPG with twin critics, a smoothed target and a delayed actor (Fujimoto et al., 2018).
defaults: [ddpg, _self_]

algo:
  _target_: rlx.algorithms.continuous:TD3
  actor_every: 2          # The targets move only then, too.
  noise: 0.1
  noise_reversion: 1.0
  target_noise: 0.2       # The deviation of the noise on the target's action.
  target_noise_clip: 0.5
