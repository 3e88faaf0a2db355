# @package _global_
algo: {gamma: 0.995, gae_lambda: 1.0, entropy_bonus: 0.0, train_every: 80, lr: 1e-3}
suggested: {steps: 1_000_000, num_envs: 16, activation: relu}
