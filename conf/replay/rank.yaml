# Sampled in proportion to rank^−alpha, ranked by |TD error| (Schaul et al., 2016).
_target_: rlx.replay.prioritized:RankReplay
capacity: ${suggested.capacity}
alpha: 0.7
beta:
  start: 0.5
  end: 1.0
  steps: ${suggested.steps}
