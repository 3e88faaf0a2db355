# @package _global_
defaults:
  - _self_
  - optional /tuned/multi_agent@_global_: ${tuned_for}
  - override /replay: none

algo:
  _target_: rlx.algorithms.multi_agent.algorithm:MultiAgent
  actor_sees: ???         # own observation, or all of them.
  critic_sees: ???        # own, all, or the global state. A Q critic that sees more than its own sees every action.
  critic: per_action      # Q, trained by SARSA, which weights ∇ log π; or state, a value for GAE's advantages.
  share_parameters: true  # Among agents with the same spaces, whose names differ only in a last number.
  gamma: ${suggested.gamma}
  gae_lambda: 0.95
  clip: null              # PPO's, on the ratio of probabilities.
  entropy_bonus: 0.01
  normalise_observations: true
  normalise_returns: true
  normalise_advantages: false
  train_every: 256        # Steps of the environment in a rollout, whatever env.num_envs is.
  epochs: 1
  batch_size: null        # Rows, each of one agent, for each gradient step; null takes the whole rollout.
  sequence_length: 64     # With memory: the most steps that a gradient flows back through.
  lr: 1e-3                # The actors'.
  critic_lr: 3e-3
  lr_schedule:            # A factor on both.
    start: 1.0
    end: 0.1
    steps: ${suggested.steps}
    decay: linear
  adam_eps: 1e-5
  max_grad_norm: 0.5

log:
  every: auto
eval:
  every: auto

suggested:
  gamma: 0.95
  steps: 500_000
  num_envs: 32
