# @package _global_
algo: {v_min: -50, v_max: 0}
