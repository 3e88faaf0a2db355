# @package _global_
algo: {atoms: 16, kappa: 50, average_steps: 20_000}
