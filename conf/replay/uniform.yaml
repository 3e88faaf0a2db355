# First in, first out, sampled uniformly.
_target_: rlx.replay.uniform:UniformReplay
capacity: ${suggested.capacity}
