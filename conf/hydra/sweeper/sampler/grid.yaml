# Each combination once, in a random order.
_target_: optuna.samplers.GridSampler
seed: 0
