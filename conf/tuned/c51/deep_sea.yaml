# @package _global_
algo: {v_min: -1, v_max: 1}
