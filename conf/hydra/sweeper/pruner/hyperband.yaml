_target_: optuna.pruners.HyperbandPruner
