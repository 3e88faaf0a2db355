"""What follows from training networks on a backend: evaluation, policy files, export and reports."""

import inspect
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from types import MethodType
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rlx.algorithms.base import Algorithm, Setup, split_by_seed
from rlx.backend import Networks
from rlx.backend.attributes import decode_all, encode_all, is_users, names_used, own_attributes
from rlx.backend.stacked_module import StackedModule
from rlx.core.errors import UsageError
from rlx.core.streams import Streams
from rlx.core.types import Array, Metrics
from rlx.networks.sequences import Sequences

_OWN = "/algorithm"  # Beside the networks' names.


class Choice(NamedTuple):
    """For each row: an action, the return that is predicted to follow, and what the action was chosen by."""

    action: Tensor
    value: Tensor | None = None
    scores: Tensor | None = None
    state: Tensor | None = None  # The next one, of a policy with memory.


Choose = Callable[[Networks, Any, Tensor | None], Choice]


class Actor(nn.Module):
    """One seed's policy alone: observations and action masks in, actions and scores out. With memory, the state too."""

    def __init__(self, networks: dict[str, nn.Module], choose: Choose, to_environment: nn.Module, actions: int) -> None:
        super().__init__()
        self.networks, self.to_environment, self._actions = nn.ModuleDict(networks), to_environment, actions
        # A copy of this module must not copy the algorithm that a method belongs to.
        self._choose: Choose = (lambda *inputs: choose(*inputs)) if isinstance(choose, MethodType) else choose

    def forward(
        self, observation: Tensor, action_mask: Tensor | None = None, state: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        inputs = observation if state is None else Sequences(observation, state)
        action, _, scores, state = self._choose(Networks(**self.networks), inputs, action_mask)
        if scores is None:
            scores = (action[:, None] == torch.arange(self._actions)).float() if self._actions else action
        return self.to_environment(action), scores, *([] if state is None else [state])


class DeepAlgorithm(Algorithm):
    """A subclass adds its networks and updates to `backend`, and says how to act at its best."""

    saved: ClassVar[tuple[str, ...]] = ("backend",)
    # For a policy that is a distribution: the noise, [seeds, rows, ...], that `best_action` draws by if it is given.
    draw_noise: Callable[[Streams, int], Array] | None = None

    def __init__(self, setup: Setup) -> None:
        self.setup, self.backend = setup, setup.backend(self)
        self._to_environment: nn.Module = nn.Identity()

    @abstractmethod
    def best_action(self, networks: Networks, observation: Tensor, action_mask: Tensor | None) -> Choice:
        """One seed's policy, as it is evaluated, saved and exported. It is given no target networks."""

    @property
    def can_sample(self) -> bool:  # type: ignore[override]
        return self.draw_noise is not None and "noise" in inspect.signature(self.best_action).parameters

    def __enter__(self) -> None:
        self._refuse_stray_weights()
        self._refuse_unused_loss()
        super().__enter__()

    def _refuse_unused_loss(self) -> None:
        cls = type(self)
        methods = [name for base in cls.__mro__ if is_users(base.__module__) for name in vars(base)]
        used = {"loss", *names_used(cls, *methods)}
        for name in methods if hasattr(self, "loss") and "loss" not in methods else ():
            if "loss" in name and name not in used and callable(getattr(self, name)):
                raise UsageError(f"Nothing calls {cls.__name__}.{name}. Name it `loss`, or pass it to self.add_update.")

    def _refuse_stray_weights(self) -> None:
        """One seed may bring its own optimiser."""
        own = own_attributes(self)
        has_optimiser = any(isinstance(value, torch.optim.Optimizer) for value in own.values())
        for name, value in own.items() if len(self.setup.seeds) > 1 or not has_optimiser else ():
            parts = value.parameters() if isinstance(value, nn.Module) else [value]
            if any(isinstance(part, Tensor) and part.requires_grad for part in parts):
                raise UsageError(
                    f"{'All seeds would share' if has_optimiser else 'Nothing trains'} {type(self).__name__}.{name}. "
                    "Put it in a module that self.backend.add_network makes, and train it with self.add_update."
                )

    def get_policy_attributes(self, seed_index: int) -> dict[str, Any]:
        attributes = super().get_policy_attributes(seed_index)
        if names := names_used(type(self), "best_action", "act"):
            own = self.backend.runtime.attributes.values_of(seed_index)
            read = {name: value for name, value in own.items() if name in names}
            attributes[_OWN] = encode_all(read | {"steps": self.steps}, [self])  # Schedules follow the steps.
        return attributes

    def set_policy_attributes(self, stored: dict[str, Any]) -> None:
        super().set_policy_attributes(stored)
        decode_all(self, stored.get(_OWN, {}))

    def policy_networks(self) -> dict[str, StackedModule]:
        return self.backend.sources()

    def policies(self) -> dict[str, Tensor]:
        return {
            f"{network}." * bool(number) + name: tensor
            for number, (network, stack) in enumerate(self.policy_networks().items())
            for name, tensor in stack.by_name().items()
        }

    @cached_property
    def _act(self) -> Callable[..., Any]:
        def best_action(
            networks: Networks, observation: Tensor, action_mask: Tensor | None, state: Tensor | None, *noise: Tensor
        ) -> tuple[Tensor, Tensor, Tensor | None]:
            inputs: Any = observation if state is None else Sequences(observation, state)
            choice = self.best_action(networks, inputs, action_mask, *noise)
            if not isinstance(choice, Choice):
                raise UsageError(f"best_action must return rlx.Choice(action, value), not a {type(choice).__name__}.")
            action, value, _, next_state = choice
            self._check_actions("best_action", action, len(observation))
            if value is not None and value.numel() != len(observation):
                raise UsageError(f"best_action must give one value for each row, not shape {tuple(value.shape)}.")
            if value is None and self.predicts_values:
                raise UsageError("best_action gives no value. Give one, or set predicts_values = False in the class.")
            if state is not None and next_state is None:
                raise UsageError(
                    "The network has memory, so best_action must give its next state, as Choice's `state`."
                )
            return self._to_environment(action), torch.zeros(len(action)) if value is None else value, next_state

        return self.backend.trace(best_action, stacks=self.policy_networks(), trains=False)

    def _check_actions(self, method: str, action: Tensor, rows: int) -> None:
        task = self.setup.task
        shape = (rows, task.action_format.size) if task.has_action_rows else (rows,)
        if action.shape != shape or action.is_floating_point() != task.has_action_rows:
            kind = "floats" if task.has_action_rows else "whole numbers"
            raise UsageError(
                f"{method} must give {kind} shaped {shape} as actions, not {action.dtype} shaped {tuple(action.shape)}."
            )

    def act(
        self, observation: Array, action_mask: Array | None, streams: Streams | None = None, state: Array | None = None
    ) -> tuple[Array, Array]:
        assert (state is not None) == bool(self.state_size)
        inputs = split_by_seed(len(self.setup.seeds), observation, action_mask, state)
        if streams and self.draw_noise:
            inputs.append(self.draw_noise(streams, inputs[0].shape[1]))
        action, value, next_state = self._act(*inputs)
        if state is not None:
            state[:] = next_state.reshape(state.shape)
        return action.reshape(len(observation), *action.shape[2:]), value.reshape(len(observation))

    def actor(self, seed_index: int) -> nn.Module:
        networks = {name: stack.modules[seed_index] for name, stack in self.policy_networks().items()}
        actions = 0 if self.setup.task.has_action_rows else self.setup.task.actions
        return Actor(networks, self.best_action, self._to_environment, actions)

    def report(self) -> Metrics:
        metrics: dict[str, Array | float] = dict(self.collector.report() if self.collector else {})
        for number, update in enumerate(self.backend.updates):
            found: dict[str, Array | float] = {**update.report(), "lr": update.scheduled_lr}
            if number:  # The first has the plain names.
                stem = update.name.strip("<>").removesuffix("_loss")
                found = {f"{stem}_{name}" if f"train/{name}" in metrics else name: x for name, x in found.items()}
            metrics |= {f"train/{name}": values for name, values in found.items()}
        return metrics

    def faults(self) -> dict[int, str]:
        return self.backend.faults() | (self.collector.faults if self.collector else {})

    def nbytes(self, steps: int | None = None) -> int:
        return self.backend.nbytes()

    def _weight_count(self) -> int:
        return int(np.sum([stack.weights.numel() for stack in self.backend.sources().values()]))
