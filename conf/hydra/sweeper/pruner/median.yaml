# Stops a trial whose best return so far is below the finished trials' median at the same evaluation.
_target_: optuna.pruners.MedianPruner
n_startup_trials: 5
n_warmup_steps: 3  # In evaluations.
n_min_trials: 3
