"""`env.frame_stack`: the latest observations, oldest first, along a new first axis of each part."""

from collections import deque
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlx.envs.observations import Part

MASK = "action_mask"


class FrameStack(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Unlike Gymnasium's, it keeps classes as classes, leaves a mask alone, and copies an array that is reused.

    An episode's first observation fills the stack. Grey pictures follow zeros, as Atari's do, since replay can then
    keep each frame once.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], size: int) -> None:
        super().__init__(env)
        space = env.observation_space
        self.observation_space = _stacked_space(space, size)
        self.pads_with_zeros = is_grey_picture(space)
        self._size = size
        self._frames: deque[Any] = deque(maxlen=size)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._frames += [np.zeros_like(observation) if self.pads_with_zeros else deepcopy(observation)] * self._size
        return self._with(observation), info

    def step(self, action: Any) -> Any:
        observation, *others = self.env.step(action)
        return observation if observation is None else self._with(observation), *others

    def _with(self, observation: Any) -> Any:
        self._frames.append(deepcopy(observation))
        return _stacked(self.observation_space, self._frames)


def is_grey_picture(space: spaces.Space[Any]) -> bool:
    is_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and not space.low.any()
    return is_bytes and len(space.shape or ()) == 2 and Part((), space).is_image  # type: ignore[arg-type]


def _stacked_space(space: Any, size: int) -> spaces.Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, part if key == MASK else _stacked_space(part, size)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple([_stacked_space(part, size) for part in space])
    if not isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return space  # It is refused by name, with or without a stack.
    part = Part((), space)
    # A stack of tables of features would pass for an image.
    shape = (size, *part.shape) if part.is_image or len(part.shape) < 2 else (size, part.size)

    def repeated(values: Any) -> Any:
        return np.tile(np.ravel(values), size).reshape(shape)

    if isinstance(space, spaces.Box):
        return spaces.Box(repeated(space.low), repeated(space.high), dtype=space.dtype)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(shape)
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return spaces.MultiDiscrete(repeated(counts), start=repeated(space.start))


def _stacked(space: spaces.Space[Any], frames: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {
            key: frames[-1][key] if key == MASK else _stacked(part, [frame[key] for frame in frames])
            for key, part in space.items()
        }
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked(part, [frame[index] for frame in frames]) for index, part in enumerate(space))
    stack = np.array(frames)
    # An image keeps its shape, so that one that is turned is still found out.
    return stack.reshape(len(frames), -1) if len(space.shape or ()) == 2 else stack
