# Later entries win, and the command line beats them all. Hydra reads the list backwards, so `env`
# follows `algo` for an algorithm to find the numbers tuned for it.
defaults:
  - _self_
  - network: mlp
  - replay: uniform
  - optional image_network: nature_cnn  # Has no files. An algorithm sets it, to choose its network for Atari.
  - optional pong_network: nature_cnn  # The same, for env=pong.
  - algo: dqn
  - optional tuned_for: none  # Has no files. An environment sets it, to name its numbers in tuned/.
  - env: cartpole
  - experiment: null

seed: 0
seeds: 1
steps: null      # For each seed. With no budget given, the one in `suggested` holds.
episodes: null
minutes: null
stop_at_return: null
device: auto
threads: auto
compile: auto
run_dir: null
name: null       # A label for comparisons.
init: null       # Another run, whose weights this one starts from.
callbacks: []    # Each is module:Name, or a mapping of _target_ and arguments.

reward:
  clip: false
  scale: 1.0
  potential: null

eval:
  every: 20_000
  episodes: 20
  epsilon: 0.0
  max_steps: null
  sample: false  # Draw actions from the policy, instead of taking the likeliest.

log:
  every: 1_000
  to: []  # Trackers, beside TensorBoard: wandb, mlflow.

checkpoint:
  every: auto

# Numbers that an algorithm's files set for the other groups. Those take them up by interpolation,
# so a file of your own is never overruled.
suggested:
  gamma: 0.99
  steps: 100_000          # A budget that is given takes its place, so that the schedules span it.
  epsilon_steps: 100_000  # ε's horizon, where the budget is no shorter.
  episodes: null
  num_envs: 8
  hidden: [64, 64]
  layer_norm: false
  activation: relu
  capacity: 100_000
