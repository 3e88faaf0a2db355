# @package _global_
# Independent learners circle the equilibrium of matching pennies, and never settle on it.
defaults:
  - override /env: matching_pennies

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      algo: decentralized_ac

steps: 256_000

algo:
  entropy_bonus: 0.1  # Without it, each turn takes longer than the last, as the policies saturate.

findings:
  - {what: What an agent could gain by deviating alone (0 at an equilibrium) over the run, tag: nash/gain, over: run}
  - {what: The same at the end, tag: nash/gain}
