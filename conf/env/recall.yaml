# @package _global_
# Name a cue that was shown some steps ago; 1 is perfect, and guessing scores 1 / cues.
defaults:
  - gym
  - _self_
  - override /tuned_for: memory

env:
  id: Recall-v0
  kwargs:
    delay: 20
    cues: 4
