# @package _global_
# Independent PPO: each agent's value is of its own observation (de Witt et al., 2020).
defaults:
  - /family/multi_agent
  - _self_
  - optional /tuned/ippo@_global_: ${tuned_for}

algo:
  actor_sees: own
  critic_sees: own
  critic: state
  clip: 0.2
  normalise_advantages: true
  train_every: 1_600
  epochs: 5
  batch_size: 600
