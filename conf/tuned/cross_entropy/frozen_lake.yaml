# @package _global_
# Random play wins under 2% of its games, and a lower percentile would keep the losses too.
algo: {batch_size: 5_000, percentile: 99}
