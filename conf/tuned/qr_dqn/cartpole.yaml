# @package _global_
# With κ = 1, a rare fall of 100 moves the mean too little, and the cart learns to drift.
algo: {atoms: 16, kappa: 50, average_steps: 20_000}
