"""Makes what a Q-network learns the same in whatever units the observations and the rewards come."""

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np
import torch

from rlx.algorithms.dqn.network import QNetwork
from rlx.algorithms.dqn.support import add_rewards, largest_sum
from rlx.algorithms.scaling import ObservationScaling
from rlx.backend.stacked_module import StackedModule
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.envs.collector import Step

# Adam's steps jitter the outputs by a fixed amount, which must stay below the gaps between actions.
_UNITS_IN_LARGEST_RETURN = 30
# After the first so many steps of the environments, the observations' statistics take in one step in so many.
_FIRST_STEPS, _LATER_PERIOD = 256, 17


class Scaling(Stateful):
    """Keeps the normaliser and the unit of value up to date, in a network that has them.

    The unit is a fixed share of the largest sum of an episode's discounted rewards so far. Unlike a deviation, that
    does not shrink where rewards are rare. Each seed has its own.
    """

    saved = ("_observations", "_sums", "_steps")

    def __init__(self, stacks: Mapping[str, StackedModule], copies_per_seed: int, gamma: float) -> None:
        self._stacks, self._gamma = stacks, gamma
        online = stacks["online"]
        self._observations = ObservationScaling(online) if "normaliser.scale" in online.buffers else None
        self._sums = np.zeros((len(online.modules), copies_per_seed)) if "unit" in online.buffers else None
        self._steps = 0
        self._floor = np.zeros(len(online.modules))  # Under the networks' largest return. It saves reading that.

    def follow_observations(self, observation: Array, *, has_learned: bool) -> None:
        self._steps += 1
        if self._observations and (self._steps <= _FIRST_STEPS or self._steps % _LATER_PERIOD == 0):
            self._observations.add(observation.reshape(len(self._floor), -1, *observation.shape[1:]))
            if not has_learned:
                self._share_normaliser()

    def follow_rewards(self, step: Step, *, has_learned: bool) -> None:
        if self._sums is not None:
            add_rewards(self._sums, step, self._gamma)
            self._grow_unit(np.abs(self._sums).max(axis=1), keeps_values=has_learned)

    def follow_demonstrations(self, steps: Step) -> None:
        """Whole episodes, end to end, which all seeds share."""
        if self._observations:
            self._observations.add(steps.observation[None])
            self._share_normaliser()
        if self._sums is not None:
            self._grow_unit(np.full(len(self._floor), largest_sum(steps, self._gamma)), keeps_values=False)

    def restored(self) -> None:
        self._floor[:] = 0

    def _q_networks(self) -> Iterator[StackedModule]:
        """The online network and its copies, among them any that a subclass has added."""
        return (stack for stack in self._stacks.values() if isinstance(stack.modules[0], QNetwork))

    def _share_normaliser(self) -> None:
        """Once learning is under way, a copy gets the statistics along with the weights that were fitted to them."""
        for name in ("normaliser.shift", "normaliser.scale"):
            for stack in self._q_networks():
                stack.buffers[name].copy_(self._stacks["online"].buffers[name])

    def _grow_unit(self, returns: Array, *, keeps_values: bool) -> None:
        """With `keeps_values`, the last layer shrinks as the unit grows, so no Q moves (van Hasselt et al., 2016)."""
        for seed_index in np.flatnonzero(returns > self._floor).tolist():
            self._floor[seed_index] = returns[seed_index]
            new = torch.tensor(returns[seed_index], dtype=torch.float32).item()
            old = self._stacks["online"].buffers["largest_return"][seed_index].item()
            if not old < new < np.inf:
                continue
            for stack in self._q_networks():
                stack.buffers["largest_return"][seed_index] = new
                stack.buffers["unit"][seed_index] = new / _UNITS_IN_LARGEST_RETURN
                # Before the first reward, values are in no unit of the environment's.
                if keeps_values and old:
                    for parameter in cast(QNetwork, stack.modules[seed_index]).last_layers():
                        parameter.data *= old / new
