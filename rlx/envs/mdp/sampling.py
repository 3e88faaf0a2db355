"""Plays episodes by sampling a model, in compiled code."""

from typing import Any

import numpy as np

from rlx.core.compiled import compiled, normal, uniform
from rlx.core.types import Array
from rlx.envs.mdp.model import Dynamics, Model
from rlx.envs.task import Outcome, Simulator

_COPY = np.dtype([("random", np.uint64), ("state", np.int64)])


@compiled
def draw_opening(dynamics: Dynamics, owner: Any) -> int:
    low, high, mass = 0, len(dynamics.opening_states) - 1, uniform(owner)
    while low < high:
        middle = (low + high) >> 1
        low, high = (low, middle) if mass < dynamics.opening_mass[middle] else (middle + 1, high)
    return dynamics.opening_states[low]


@compiled
def draw_outcome(dynamics: Dynamics, state: int, action: int, owner: Any) -> tuple[int, float]:
    """The number of an outcome, and the noise on its reward."""
    pair = state * dynamics.action_mask.shape[1] + action
    index, last = dynamics.starts[pair], dynamics.starts[pair + 1] - 1
    if index < last:
        mass = uniform(owner)
        while index < last and mass >= dynamics.outcomes[index].probability:
            mass -= dynamics.outcomes[index].probability
            index += 1
    spread = dynamics.outcomes[index].noise
    return index, spread * normal(owner) if spread else 0.0


class ModelSimulator(Simulator):
    def __init__(self, model: Model, copies: int, *, has_action_masks: bool) -> None:
        self._dynamics = model.dynamics
        self._has_action_masks = has_action_masks
        self._copies = np.zeros(copies, _COPY)
        self._never = np.zeros(copies, bool)
        self._observe()

    def reset(self, seeds: dict[int, int | None]) -> None:
        chosen = np.fromiter(seeds, np.int64, len(seeds))
        self._copies["random"][chosen] = list(seeds.values())
        _open(self._dynamics, self._copies, chosen)
        self._observe()

    def step(self, actions: Array, active: Array) -> Outcome:
        reward, terminated = np.zeros(len(actions)), np.zeros(len(actions), bool)
        _step(self._dynamics, self._copies, actions, active, reward, terminated)
        self._observe()
        return Outcome(reward, terminated, self._never, terminal=terminated)

    def close(self) -> None:
        pass

    def _observe(self) -> None:
        self.observation = self._copies["state"].astype(np.float32)[:, None]
        if self._has_action_masks:
            self.action_mask = self._dynamics.action_mask[self._copies["state"]]


@compiled
def _open(dynamics: Dynamics, copies: Array, chosen: Array) -> None:
    for index in chosen:
        copies[index].state = draw_opening(dynamics, copies[index])


@compiled
def _step(dynamics: Dynamics, copies: Array, actions: Array, active: Array, reward: Array, terminated: Array) -> None:
    for index in range(len(copies)):
        if active[index]:
            copy = copies[index]
            number, noise = draw_outcome(dynamics, copy.state, actions[index], copy)
            outcome = dynamics.outcomes[number]
            copy.state, reward[index], terminated[index] = outcome.next_state, outcome.reward + noise, outcome.terminal
