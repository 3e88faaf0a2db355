# @package _global_
algo:
  epsilon: {start: 0.1}

suggested:
  steps: 100_000
