"""How far estimates are from the exact values, where the model is known."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task

if TYPE_CHECKING:
    from rlx.envs.mdp.bellman import Bellman

MOST_EXACT_STATES = 100_000
_MOST_STATES_FOR_A_NETWORK = 2_500  # Each assessment passes all of them through it, one-hot.


class Exact:
    """Errors are root mean squares over the states that an episode can act in, in the units that are learned."""

    def __init__(self, bellman: Bellman, values: Array, first_state: int) -> None:
        model = bellman.model
        self.states = np.flatnonzero(model.is_live)
        self.observations = (self.states + first_state).astype(np.float32)[:, None]
        self._values = values[self.states]
        self._action_mask = model.action_mask[self.states]
        self._q = bellman.action_values(values)[self.states][self._action_mask]
        self.is_best = bellman.best_actions(values)

    def value_error(self, values: Array) -> Array:
        """`values` is shaped [seeds, len(self.states)]."""
        return _root_mean_square(values - self._values)

    def errors(self, q: Array) -> dict[str, Array]:
        """`q` is shaped [seeds, len(self.states), actions]."""
        return {
            "value/error": self.value_error(q.max(axis=-1, where=self._action_mask, initial=-np.inf)),
            "value/q_error": _root_mean_square(q[:, self._action_mask] - self._q),
        }


def exact_for_network(task: Task, rewards: RewardRule, gamma: float) -> Exact | None:
    """A network does not need the model, so one that cannot be solved is no reason to stop."""
    with suppress(UsageError):
        if task.model and task.model.states <= _MOST_STATES_FOR_A_NETWORK:
            from rlx.envs.mdp.bellman import Bellman  # SciPy is slow to import.

            bellman = Bellman(task, rewards, gamma)
            return Exact(bellman, bellman.optimal_values(), task.first_state)
    return None


def _root_mean_square(errors: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", errors, errors) / errors.shape[1])
