# @package _global_
# Most random episodes tie at the worst score. With more steps, the elite comes to lack the long trips.
algo: {batch_size: 10_000, percentile: 95, lr: 0.5}
suggested: {steps: 30_000_000}
