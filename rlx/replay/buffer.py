"""What all kinds of replay share: first-in, first-out storage, read as n-step transitions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
import torch

from rlx.core.errors import UsageError
from rlx.core.machine import available_memory, gigabytes
from rlx.core.state import Stateful
from rlx.core.streams import Streams
from rlx.core.types import Array
from rlx.envs.collector import Step
from rlx.envs.task import Task
from rlx.replay.observations import FrameStore, MakeRing, PairStore
from rlx.replay.ring import DeviceRing, Ring

_SCALAR_BYTES = 8 + 4 + 1 + 1  # Action, reward and two flags.
_GPU_SHARE = 0.7  # Of its free memory. The networks need the rest.


@dataclass(frozen=True)
class ReplaySpec:
    """What an algorithm asks of its replay."""

    task: Task
    seeds: Sequence[int]
    batch_size: int
    n_step: int
    gamma: float
    heads: int = 1
    mask_probability: float = 1.0  # That a head may learn from a transition. It is drawn once, and stored.
    device: torch.device | None = None  # Where to keep the observations, if they fit there.


class Batch(NamedTuple):
    """Each field is shaped [seeds, batch, ...]. The target is `reward + discount × value(next_observation)`."""

    observation: Array
    action: Array
    reward: Array
    discount: Array
    next_observation: Array
    next_action_mask: Array | None
    mask: Array | None  # Which heads learn from it.
    weight: Array | None = None


class Replay(Stateful, ABC):
    """Each seed has `capacity` slots of its own, which its environments fill in turn."""

    saved: ClassVar[tuple[str, ...]] = (
        "_observations",
        "_action",
        "_reward",
        "_first",
        "_terminal",
        "_action_mask",
        "_mask",
        "_streams",
    )
    prioritized = False
    sampled: Array  # The slots of the last batch read.
    index_bytes = 0  # For each slot, in whatever a subclass samples from.

    def __init__(self, spec: ReplaySpec, capacity: int) -> None:
        task = spec.task
        self.spec = spec
        self._width = task.num_envs
        self._copies = len(spec.seeds) * task.num_envs
        rows = -(-capacity // task.num_envs)
        self.capacity = rows * task.num_envs
        if rows < spec.n_step:
            raise UsageError(
                f"replay.capacity={capacity} cannot hold {spec.n_step} steps of {task.num_envs} environments. "
                f"Raise it to at least {spec.n_step * task.num_envs}."
            )

        store = FrameStore if task.observations.frame_stack else PairStore
        is_masked = spec.mask_probability < 1
        mask_bytes = (task.actions if task.has_action_masks else 0) + spec.heads * is_masked
        box_size = task.action_format.size if task.is_continuous else 0
        self.bytes_per_transition = (
            store.bytes_per_transition(task.observations) + _SCALAR_BYTES + 4 * box_size + mask_bytes + self.index_bytes
        )
        self._check_memory()

        size = rows * self._copies
        self._observations = store(task.observations, rows, self._copies, self._observation_ring())
        self._action = Ring(size, np.float32, (box_size,)) if task.is_continuous else Ring(size, np.int64)
        self._reward = Ring(size, np.float32)
        self._first = Ring(size, bool)
        self._terminal = Ring(size, bool)
        self._action_mask = Ring(size, bool, (task.actions,)) if task.has_action_masks else None
        self._mask = Ring(size, bool, (spec.heads,)) if is_masked else None
        self._streams = Streams(spec.seeds, "replay")
        self._first_copy = np.arange(0, self._copies, self._width)[:, None]

    @property
    def added(self) -> int:
        """Transitions that each seed has stored so far, overwritten ones included."""
        return self._action.count // len(self.spec.seeds)

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def nbytes(self, steps: int | None = None) -> int:
        """The size when full, or after `steps` steps."""
        return min(self.capacity, steps or self.capacity) * len(self.spec.seeds) * self.bytes_per_transition

    def add(self, step: Step) -> None:
        self._observations.add(step)
        self._action.append(step.action)
        self._reward.append(step.reward)
        self._first.append(step.first)
        self._terminal.append(step.terminal)
        if self._action_mask is not None and step.next_action_mask is not None:
            self._action_mask.append(step.next_action_mask)
        if self._mask is not None:
            draws = self._streams.uniform(self._width * self.spec.heads)
            self._mask.append(draws.reshape(self._copies, -1) < self.spec.mask_probability)

    @abstractmethod
    def sample(self, due: Sequence[int]) -> Batch:
        """Batches end to end, one for each update. `due` has the environment steps that those fall on."""

    def reprioritize(self, slots: Array, errors: Array) -> None:
        """Take in |δ| for the slots of a batch. Called only where `prioritized`."""
        raise NotImplementedError

    def read(self, slots: Array) -> Batch:
        """The transitions in `slots` [seeds, batch], each with the up to n − 1 steps that follow it.

        A window stops early at a terminal, at the end of its episode and at the newest step,
        and is then discounted by its real length.
        """
        self.sampled = slots
        head, size, gamma = self._action.count, self._action.size, np.float32(self.spec.gamma)
        first = slots + slots // self._width * (self._copies - self._width) + self._first_copy
        if head > size:
            first += (head - 1 - first) // size * size

        last, reward, discount = first, self._reward[first], np.asarray(gamma)
        for _ in range(self.spec.n_step - 1):
            next_position = last + self._copies
            goes_on = (next_position < head) & ~self._first[next_position] & ~self._terminal[last]
            reward = np.where(goes_on, reward + discount * self._reward[next_position], reward)
            discount = np.where(goes_on, discount * gamma, discount)
            last = np.where(goes_on, next_position, last)

        return Batch(
            observation=self._observations.before(first),
            action=self._action[first],
            reward=reward,
            discount=discount * ~self._terminal[last],
            next_observation=self._observations.after(last),
            next_action_mask=None if self._action_mask is None else self._action_mask[last],
            mask=None if self._mask is None else self._mask[first],
        )

    def _observation_ring(self) -> MakeRing:
        device = self.spec.device
        if device and device.type == "cuda" and self.nbytes() > _GPU_SHARE * torch.cuda.mem_get_info(device)[0]:
            return Ring
        return partial(DeviceRing, device=device) if device else Ring

    def _check_memory(self) -> None:
        if (needed := self.nbytes()) > (available := available_memory()):
            fitting = int(0.8 * self.capacity * available / needed)
            raise UsageError(
                f"The replay buffer needs {gigabytes(needed)} for {len(self.spec.seeds)} seed(s) of "
                f"{self.capacity:,} transitions, and {gigabytes(available)} of memory is free. "
                f"Lower replay.capacity to about {fitting}, or train fewer seeds at once."
            )
