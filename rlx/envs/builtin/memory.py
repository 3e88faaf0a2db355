"""Tasks that cannot be solved from the latest observation alone."""

from typing import Any

import gymnasium
from gymnasium import spaces
from gymnasium.envs.classic_control.cartpole import CartPoleEnv

from rlx.core.types import Array

POSITIONS = slice(0, 4, 2)  # Of the cart and of the pole, in CartPole's observation.


class CartPoleNoVelocity(CartPoleEnv):
    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        whole: Any = self.observation_space
        self.observation_space = spaces.Box(whole.low[POSITIONS], whole.high[POSITIONS])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return observation[POSITIONS], info

    def step(self, action: Any) -> Any:
        observation, *rest = super().step(action)
        return observation[POSITIONS], *rest


class Recall(gymnasium.Env[int, int]):
    """A cue is shown once. `delay` steps later the agent is asked for it, and is paid 1 for the right answer.

    Observations below `cues` are the cues, the next is the blank in between, and the last is the question.
    """

    def __init__(self, delay: int = 20, cues: int = 4) -> None:
        if not (isinstance(delay, int) and isinstance(cues, int) and delay >= 1 and cues >= 2):
            raise ValueError("delay must be a whole number of at least 1, and cues one of at least 2")
        self._delay, self._cues = delay, cues
        self.observation_space, self.action_space = spaces.Discrete(cues + 2), spaces.Discrete(cues)  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._cue, self._time = int(self.np_random.integers(self._cues)), 0
        return self._cue, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        is_answer = self._time == self._delay
        self._time += 1
        return self._cues + (self._time >= self._delay), float(is_answer and action == self._cue), is_answer, False, {}


gymnasium.register("CartPoleNoVelocity-v1", f"{__name__}:CartPoleNoVelocity", max_episode_steps=500)
gymnasium.register("Recall-v0", f"{__name__}:Recall")
