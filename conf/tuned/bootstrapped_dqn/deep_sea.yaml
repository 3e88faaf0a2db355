# @package _global_
algo:
  prior_scale: 5.0
  epsilon: {start: 0.0, end: 0.0}
