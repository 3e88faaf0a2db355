# @package _global_
defaults: [atari, _self_]

algo: {train_every: 512, epochs: 3, batch_size: 128, clip: 0.2, gamma: 0.98, gae_lambda: 0.9}
suggested: {steps: 2_000_000}
