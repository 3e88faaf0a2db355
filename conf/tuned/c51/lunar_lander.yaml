# @package _global_
algo: {v_min: -200, v_max: 200, atoms: 101}
