# @package _global_
# The policy gradient, weighted by a Q critic that SARSA trains.
defaults:
  - /family/on_policy
  - _self_
  - optional /tuned/actor_critic@_global_: ${tuned_for}

algo:
  actor: q
  critic: per_action
  target: sampled
