# Sampled in proportion to (|TD error| + epsilon)^alpha (Schaul et al., 2016).
_target_: rlx.replay.prioritized:ProportionalReplay
capacity: ${suggested.capacity}
alpha: ${oc.select:suggested.alpha,0.6}
epsilon: 1e-3
beta:
  start: 0.4
  end: 1.0
  steps: ${suggested.steps}
