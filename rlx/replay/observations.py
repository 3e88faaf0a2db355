"""Rings of observations, addressed by position: time × copies + copy."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.envs.collector import Step
from rlx.envs.observations import ObservationFormat
from rlx.replay.ring import Ring

MakeRing = Callable[..., Ring]


class ObservationStore(Stateful, ABC):
    @staticmethod
    @abstractmethod
    def bytes_per_transition(observations: ObservationFormat) -> int: ...

    @abstractmethod
    def __init__(self, observations: ObservationFormat, rows: int, copies: int, ring: MakeRing) -> None: ...

    @abstractmethod
    def add(self, step: Step) -> None: ...

    @abstractmethod
    def before(self, positions: Array) -> Array:
        """The observations that these transitions start from."""

    @abstractmethod
    def after(self, positions: Array) -> Array:
        """The observations that they lead to."""


class PairStore(ObservationStore):
    """Keeps both observations of each transition."""

    saved = ("_before", "_after")

    @staticmethod
    def bytes_per_transition(observations: ObservationFormat) -> int:
        return 2 * observations.nbytes

    def __init__(self, observations: ObservationFormat, rows: int, copies: int, ring: MakeRing) -> None:
        self._before = ring(rows * copies, observations.dtype, observations.shape)
        self._after = ring(rows * copies, observations.dtype, observations.shape)

    def add(self, step: Step) -> None:
        self._before.append(step.observation)
        self._after.append(step.next_observation)

    def before(self, positions: Array) -> Array:
        return self._before[positions]

    def after(self, positions: Array) -> Array:
        return self._after[positions]


class FrameStore(ObservationStore):
    """Keeps each frame once, and rebuilds the stacks. An episode's first stack is one frame after zeros.

    A transition holds the frame that it produced. The frame that opens an episode is kept aside,
    so that it takes no transition's place.
    """

    saved = ("_frames", "_ages", "_opening_frames")

    @staticmethod
    def bytes_per_transition(observations: ObservationFormat) -> int:
        return observations.nbytes // observations.shape[0] + 1

    def __init__(self, observations: ObservationFormat, rows: int, copies: int, ring: MakeRing) -> None:
        self._depth, *frame_shape = observations.shape
        self._copies = copies
        # The oldest transitions need the frames from before them.
        self._frames = ring((rows + self._depth) * copies, observations.dtype, tuple(frame_shape))
        self._ages = Ring(rows * copies, np.uint8)  # Steps into the episode, counted up to the depth.
        self._opening_frames: dict[str, Array] = {}  # By the position of the episode's first transition.

    def add(self, step: Step) -> None:
        start = self._frames.count
        for copy in np.flatnonzero(step.first).tolist():
            self._opening_frames[str(start + copy)] = step.observation[copy, -1].copy()
        previous_ages = self._ages[np.arange(start - self._copies, start)]
        self._ages.append(np.where(step.first, 0, np.minimum(previous_ages + 1, self._depth)))
        self._frames.append(step.next_observation[:, -1])

        oldest = self._frames.count - self._frames.size
        while self._opening_frames and int(key := next(iter(self._opening_frames))) < oldest:
            del self._opening_frames[key]

    def before(self, positions: Array) -> Array:
        return self._stacks(positions, self._ages[positions])

    def after(self, positions: Array) -> Array:
        return self._stacks(positions + self._copies, self._ages[positions] + 1)

    def _stacks(self, positions: Array, ages: Array) -> Array:
        stacks = self._frames[positions[..., None] + self._copies * np.arange(-self._depth, 0)]
        for index in zip(*np.nonzero(ages < self._depth), strict=True):
            age = int(ages[index])
            opening, frame = self._depth - 1 - age, self._opening_frames[str(positions[index] - age * self._copies)]
            stacks[index][:opening] = 0
            stacks[index][opening] = self._frames.adopt(frame)
        return stacks
