# @package _global_
algo: {lr: 0.02, lr_schedule: {end: 0.1}}
suggested: {steps: 5_000_000}
