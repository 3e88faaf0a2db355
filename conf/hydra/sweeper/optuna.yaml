# A search with Optuna. The sampler and the pruner take any argument of their class.
defaults:
  - _self_
  - sampler: tpe
  - pruner: median

n_trials: 20
n_jobs: null         # Trials at once. null is what the cores allow, or 2 with a launcher.
direction: maximize
params: null         # Ranges by key, as on the command line, which beats them.
storage: null        # The URL of a database, in place of the file in the sweep's folder.
study_name: null
max_failure_rate: 1  # Has no effect: a failed trial never ends a search.
