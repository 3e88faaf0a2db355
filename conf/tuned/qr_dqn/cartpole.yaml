# @package _global_
algo: {atoms: 16, average_steps: 20_000}
