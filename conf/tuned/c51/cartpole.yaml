# @package _global_
algo: {v_min: 0, v_max: 100, lr: 5e-3}
suggested: {hidden: [64, 64], layer_norm: true}
