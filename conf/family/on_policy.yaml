# @package _global_
defaults:
  - _self_
  - optional /tuned/on_policy@_global_: ${tuned_for}
  - override /replay: none

algo:
  _target_: rlx.algorithms.policy_gradient:OnPolicy
  actor: ???            # What multiplies ∇ log π: return, advantage, q or elite. With none, play is ε-greedy on Q.
  critic: ???           # none, state, or a Q critic: per_action, or action_input.
  target: ???           # monte_carlo; gae for a state critic; sampled or expected for a Q critic.
  shared_torso: false
  gamma: 0.99
  n_step: 1             # sampled and expected.
  gae_lambda: 0.95
  percentile: 70        # elite: of the returns, at or above which an episode is kept.
  clip: null            # PPO's, on the ratio of probabilities.
  entropy_bonus: 0.0
  critic_weight: 0.5
  epsilon:              # For actor=none.
    start: 1.0
    end: 0.02
    steps: ${rlx.min:${suggested.epsilon_steps},${suggested.steps}}
    decay: linear
  normalise_observations: true  # Vectors, by their running mean and deviation.
  normalise_returns: true       # Learn values in units of the returns' running size.
  normalise_advantages: false
  train_every: 256      # Steps in a rollout, whatever env.num_envs is.
  epochs: 1             # Passes over each rollout.
  batch_size: null      # Rows for each gradient step; null takes the whole rollout.
  sequence_length: 64   # With memory: the most steps that a gradient flows back through.
  lr: 1e-3
  lr_schedule:          # A factor on lr.
    start: 1.0
    end: 0.02
    steps: ${suggested.steps}
    decay: linear
  adam_eps: 1e-5
  max_grad_norm: 0.5
  measure_variance: false  # monte_carlo: log the variance of the policy gradient.

log:
  every: 4_000
eval:
  every: auto

suggested:
  steps: 500_000
  num_envs: 32
  activation: tanh
