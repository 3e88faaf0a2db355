# @package _global_
algo: {batch_size: 4_000, percentile: 50}
suggested: {steps: 20_000_000}
