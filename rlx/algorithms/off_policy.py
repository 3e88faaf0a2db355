"""What off-policy methods share: play into a replay, and run the updates that are due on batches from it."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from typing import Annotated, Any, ClassVar, NamedTuple, Never

import numpy as np
from pydantic import Field
from torch import Tensor

from rlx.algorithms.base import Setup, split_by_seed
from rlx.algorithms.deep import DeepAlgorithm
from rlx.backend import Adam, Loss, Networks
from rlx.backend.backend import Trains
from rlx.backend.loss import name_of, no_such_field
from rlx.backend.stacked_module import StackedModule
from rlx.backend.update import Update
from rlx.core.errors import UsageError
from rlx.core.streams import Streams
from rlx.core.types import Array, Count, Fraction, Natural
from rlx.envs.collector import Collector
from rlx.networks.actions import ActionSpace
from rlx.replay.buffer import Batch, Replay, ReplaySpec
from rlx.rules.exploration import epsilon_greedy

Updates = Annotated[int, Field(ge=1, le=1_000_000)]

_ROWS_AT_ONCE, _BYTES_AT_ONCE = 2_048, 2**20  # Of observations.


class Transitions(NamedTuple):
    """One seed's batch. A row's target is `reward + discount × value(next_observation)`, for any `n_step`."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    discount: Tensor  # 0 after a termination.
    next_observation: Tensor
    next_action_mask: Tensor | None

    @staticmethod
    def of(batch: Any) -> Transitions:
        return Transitions(*batch[: len(Transitions._fields)])

    def __getattr__(self, name: str) -> Never:
        no_such_field(self, name)


class OffPolicy(DeepAlgorithm):
    """A subclass's continuous actions lie in [−1, 1], along each dimension that has bounds.

    A loss or an `explore` with a parameter named `noise` is given standard normal numbers, one for each of its actions.
    """

    saved: ClassVar[tuple[str, ...]] = ("replay", "collector", "_exploration")
    collector: Collector
    _heads, _mask_probability, _average_steps = 1, 1.0, 0

    def __init__(
        self,
        setup: Setup,
        *,
        gamma: Fraction,
        n_step: Count,
        batch_size: Count,
        learning_starts: Natural,
        train_every: Count,
        updates: Updates,
    ) -> None:
        super().__init__(setup)
        task, seeds = setup.task, setup.seeds
        self.gamma, self.stride = gamma, task.num_envs
        self._learning_starts, self._train_every, self._updates = learning_starts, train_every, updates
        self._action_space = ActionSpace(task)
        self.action_size = self._action_space.size
        self._to_environment = ActionSpace(task).to(setup.device)
        gpu = setup.device if setup.execution == "compiled" and setup.device.type == "cuda" else None
        self.replay: Replay = setup.replay(
            spec=ReplaySpec(task, seeds, batch_size, n_step, gamma, self._heads, self._mask_probability, gpu)
        )
        self.collector = Collector(task, seeds, setup.rewards, gamma, setup.threads // self.torch_users)
        self._exploration = Streams(seeds, "exploration")
        self._noisy_updates: set[Update] = set()

    @abstractmethod
    def explore(self, networks: Networks, observation: Tensor, action_mask: Tensor | None) -> Tensor:
        """One seed's actions in training."""

    def add_update(self, loss: Callable[..., Any], *, trains: Trains, optimiser: Adam, every: int = 1) -> Update:
        """`loss(networks, batch)` is descended on every `every`-th batch. The first one added sets the priorities."""
        is_first, is_prioritized, is_noisy = not self.backend.updates, self.replay.prioritized, takes_noise(loss)

        @wraps(loss)
        def weighted(networks: Networks, batch: Any, *extra: Any) -> Loss:
            extra, named = (extra[:-1], {"noise": extra[-1]}) if is_noisy else (extra, {})
            result = Loss.of(loss(networks, Transitions.of(batch), *extra, **named), loss)
            if len(batch.reward) != self._heads:
                result.refuse_square(len(batch.reward), name_of(loss))
            if is_first:
                _weigh_rows(result, batch.mask, batch.weight, name_of(loss))
            if is_first and is_prioritized:
                result.priority = _priorities(result, len(batch.reward))
            else:
                result.priority = None
            return result

        update = self.backend.add_update(weighted, trains=trains, optimiser=optimiser, every=every)
        if is_noisy:
            self._noisy_updates.add(update)
        return update

    def __enter__(self) -> None:
        if not self.backend.updates:
            raise UsageError(f"{type(self).__name__} has nothing to learn by. Call self.add_update in its constructor.")
        super().__enter__()

    def iterate(self, until: int) -> None:
        self._play_and_learn()

    def _play_and_learn(self) -> None:
        action = self._training_actions()
        step = self.collector.step(self._action_space.for_arrays(action))
        self.replay.add(step._replace(action=action))
        self._learn_due(list(self._due(range(self.steps + 1, self.steps + self.stride + 1))))
        self.steps += self.stride
        self._move_average()

    def _add_average(self, name: str, steps: int) -> StackedModule:
        """The policy: that network or, with `steps`, a moving average of its weights, which jitters far less."""
        self._average_steps = steps
        return self.backend.add_target("average", of=name) if steps else self.backend.stacks[name]

    def _move_average(self) -> None:
        if self._average_steps:
            self.backend.sync("average", min(self.stride / min(self._average_steps, self.steps), 1))

    def _learn_due(self, due: list[int]) -> None:
        """Where no priority moves in between, several small batches are sampled at once."""
        size = self.replay.spec.batch_size
        rows = min(_ROWS_AT_ONCE, _BYTES_AT_ONCE // self.setup.task.observations.nbytes)
        at_once = 1 if self.replay.prioritized else max(rows // size, 1)
        for start in range(0, len(due), at_once):
            batches = self.replay.sample(due[start : start + at_once])
            for first in range(0, batches.reward.shape[1], size):
                batch = Batch._make(x if x is None else x[:, first : first + size] for x in batches)
                self._reprioritize(self._learn(batch))

    def _due(self, steps: range) -> Iterator[int]:
        """A step for each update. Walking them one by one keeps the period exact, for any number of environments."""
        for step in steps:
            if step % self._train_every == 0 and step > self._learning_starts:
                yield from [step] * self._updates

    def _learn(self, batch: Batch, *extra: Any) -> Array | None:
        """Returns the batch's priorities. `extra` is for the first loss."""
        first, *others = self._updates_on_play()
        priorities = self._run_update(first, batch, *extra)
        for update in others:
            self._run_update(update, batch)
        return priorities

    def _updates_on_play(self) -> list[Update]:
        return self.backend.updates

    def _run_update(self, update: Update, batch: Batch, *extra: Any) -> Array | None:
        if update in self._noisy_updates:
            return update(batch, *extra, self._standard_normal(batch.reward.shape[1]))
        return update(batch, *extra)

    def _standard_normal(self, rows: int) -> Array:
        """As an input it needs no random kernel, so an update compiles whole, and can be a CUDA graph."""
        return self._exploration.normal(rows * self.action_size).reshape(-1, rows, self.action_size)

    def _reprioritize(self, priorities: Array | None) -> None:
        if priorities is not None:
            self.replay.reprioritize(self.replay.sampled, priorities)

    @cached_property
    def _explore(self) -> Callable[..., Any]:
        def explore(
            networks: Networks, observation: Tensor, action_mask: Tensor | None, noise: Tensor | None
        ) -> Tensor:
            action = self.explore(networks, observation, action_mask, **({} if noise is None else {"noise": noise}))
            is_by_head = not self._action_space.is_continuous and action.shape[1:] == (self._heads,)
            self._check_actions("explore", action[:, 0] if is_by_head else action, len(observation))
            return action.squeeze(1) if is_by_head else action

        return self.backend.trace(explore)

    @cached_property
    def _explores_with_noise(self) -> bool:
        return takes_noise(self.explore)

    def _explored(self) -> Array:
        inputs = split_by_seed(len(self.setup.seeds), self.collector.observation, self.collector.action_mask)
        action = self._explore(*inputs, self._standard_normal(self.stride) if self._explores_with_noise else None)
        return action.reshape(-1, *action.shape[2:])

    def _training_actions(self) -> Array:
        """Uniformly random, until learning starts."""
        if self.steps < self._learning_starts:
            return self._random_actions()
        return self._action_space.clipped(self._explored())

    def _random_actions(self) -> Array:
        rows = len(self.collector.observation)
        if self._action_space.is_continuous:
            return (
                2 * self._exploration.uniform(self.stride * self.action_size).reshape(rows, -1).astype(np.float32) - 1
            )
        uniform = self._exploration.uniform(self.stride).ravel()
        return epsilon_greedy(np.zeros(rows, np.int64), 1, uniform, self.action_size, self.collector.action_mask)

    def nbytes(self, steps: int | None = None) -> int:
        return self.replay.nbytes(steps) + super().nbytes()

    def update_cost(self) -> int:
        return self._weight_count() * self.replay.spec.batch_size


def takes_noise(function: Callable[..., Any]) -> bool:
    parameter = inspect.signature(function).parameters.get("noise")
    return parameter is not None and parameter.default is parameter.empty


def _weigh_rows(loss: Loss, head_mask: Tensor | None, importance: Tensor | None, name: str) -> None:
    """Importance weights undo the bias of priorities, and a mask keeps a row from some of the heads."""
    if loss.priority is None and "td_error" not in loss.metrics:
        loss.priority = loss.value.detach().abs()
    for factor in (head_mask, importance):
        if factor is not None:
            if loss.value.shape[: factor.ndim] != factor.shape:
                raise UsageError(
                    f"{name} must return a loss for each row{' and head' * (factor.ndim - 1)}, so that each can be "
                    f"weighted: shape {tuple(factor.shape)}, not {tuple(loss.value.shape)}."
                )
            loss.value = loss.value * factor.reshape(*factor.shape, *[1] * (loss.value.ndim - factor.ndim))


def _priorities(loss: Loss, rows: int) -> Tensor:
    priority = loss.metrics["td_error"] if loss.priority is None else loss.priority
    if not isinstance(priority, Tensor) or priority.shape[:1] != (rows,):
        raise UsageError("Prioritized replay needs a Loss whose priority, or else td_error, has a number for each row.")
    return priority.abs().reshape(rows, -1).mean(dim=1)
