# @package _global_
algo: {v_min: -100, v_max: 0}
