# @package _global_
algo: {v_max: 0}
