# @package _global_
algo: {v_min: 0, v_max: 100, atoms: 31, lr: 2e-2, average_steps: 20_000}
