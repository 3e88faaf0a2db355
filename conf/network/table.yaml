# One row for each observation, for tabular methods.
_target_: rlx.networks.table:Table
bins: ${oc.select:suggested.bins,null}      # For continuous numbers: one count for all, or a list.
bounds: ${oc.select:suggested.bounds,null}  # Their [low, high] pairs; null takes the observation space's.
