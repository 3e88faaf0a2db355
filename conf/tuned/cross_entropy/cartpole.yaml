# @package _global_
algo: {batch_size: 128, lr: 0.5}
