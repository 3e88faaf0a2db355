# @package _global_
# Any ALE game, as stacks of four 84×84 frames: env.game=seaquest.
defaults:
  - _self_
  - override /network: ${image_network}
  - override /tuned_for: atari

env:
  _target_: rlx.envs.adapters.atari:AtariTask
  game: ???
  num_envs: ${suggested.num_envs}
  time_limit: 27_000         # 108,000 frames.
  resize: stretch            # Or crop: resize to 110×84 and keep the playing area.
  noop_max: 30
  full_action_space: false   # All 18 actions, not the game's own.
  sticky_actions: null       # The chance that a frame repeats the last action: 0, or what an id such as ALE/Pong-v5 means.
  life_loss_terminal: false  # A lost life ends the return that is learned, though not the game.

reward:
  clip: true

eval:
  every: 50_000
  episodes: 5
  epsilon: 0.001
  max_steps: 27_000

log:
  every: 2_000
