# Learn from the newest transitions only.
_target_: rlx.replay.uniform:NoReplay
