_target_: optuna.pruners.NopPruner
