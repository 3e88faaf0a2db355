# Later entries win, and the command line beats them all. Hydra reads the list backwards, so `env`
# follows `algo` for an algorithm to find the numbers tuned for it.
defaults:
  - _self_
  - network: mlp
  - replay: uniform
  - algo: dqn
  - optional tuned_for: none  # Has no files. An environment sets it, to name its numbers in tuned/.
  - env: cartpole
  - experiment: null

seed: 0
seeds: 1
steps: null      # For each seed. With neither budget given, `suggested.steps` holds.
episodes: null
device: auto
threads: auto
run_dir: null

reward:
  clip: false
  scale: 1.0
  potential: null

eval:
  every: 20_000
  episodes: 20
  epsilon: 0.0
  max_steps: null

log:
  every: 1_000

checkpoint:
  every: auto
