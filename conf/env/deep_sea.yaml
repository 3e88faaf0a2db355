# @package _global_
# A reward that only directed exploration finds; the best score is 0.99.
defaults:
  - _self_
  - override /tuned_for: deep_sea

env:
  _target_: rlx.envs.builtin.textbook:DeepSea
  size: 20
  layout_seed: 0  # Draws which action means right in each cell.
  num_envs: ${suggested.num_envs}
