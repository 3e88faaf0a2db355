"""Dynamic programming on a known model. A step is one sweep over the states, or one linear solve."""

import logging
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rlx.algorithms.base import Algorithm, Setup, ValueTable
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.types import Array, Fraction, Positive
from rlx.envs.mdp.bellman import Bellman
from rlx.envs.mdp.model import Model
from rlx.evaluation.exact import MOST_EXACT_STATES, Exact
from rlx.networks.table import TableActor

log = logging.getLogger(__name__)


class Planner(Algorithm):
    """conf/family/planning.yaml explains each setting. Nothing is random, so all seeds share one table."""

    saved = ("has_converged", "_values", "_policy", "_changes", "_is_evaluated")
    unit = "sweeps"

    def __init__(
        self,
        setup: Setup,
        *,
        method: Literal["policy_evaluation", "policy_iteration", "value_iteration"],
        gamma: Fraction,
        update: Literal["in_place", "synchronous", "solve"],
        tolerance: Positive,
        policy: str | list[str],
    ) -> None:
        task = setup.task
        if task.model is None:
            raise UsageError(
                f"algo={setup.name} plans on a model, and {task.name} has none: no `P` table that covers all it does. "
                "Learn from experience with algo=q_learning, or choose an environment such as frozen_lake."
            )
        if method == "value_iteration" and (update == "solve" or policy != "uniform"):
            key = "algo.update=solve" if update == "solve" else "algo.policy"
            raise UsageError(f"{key} has no meaning in value iteration, which evaluates no policy. Leave it out.")
        setup.refuse_replay("plays no episodes")
        self.gamma, self._update, self._tolerance = gamma, update, tolerance
        self._improves = method == "policy_iteration"
        # Evaluation plays the greedy policy, and the values of another do not predict its returns.
        self.predicts_values = method != "policy_evaluation"
        self._seeds, self._table = len(setup.seeds), setup.make_table()
        self._bellman = bellman = Bellman(task, setup.rewards, gamma)
        self._values = np.zeros(task.model.states)
        self._policy = None if method == "value_iteration" else _probabilities(policy, task.model)
        self._changes = np.full(2, np.nan)
        self._is_evaluated = False
        self._scores_at: tuple[int, Array] | None = None

        self._exact = None
        if setup.trains:
            bellman.check_solvable()
            if self._policy is not None:
                bellman.check_ends(self._policy, "algo.policy never ends an episode from state {}, so it has no value")
            if task.model.states <= MOST_EXACT_STATES:
                is_fixed = self._policy is not None and not self._improves
                exact = bellman.solve(np.asarray(self._policy)) if is_fixed else bellman.optimal_values()
                self._exact = Exact(bellman, exact, task.first_state)

    def iterate(self, until: int) -> None:
        self.steps += 1
        if self._is_evaluated:
            assert self._policy is not None
            better = self._bellman.improve(self._values, self._policy)
            self.has_converged, self._is_evaluated = better is None, False
            self._policy = self._policy if better is None else better
            self._changes[:] = np.nan
            return
        if self._update == "solve":
            assert self._policy is not None
            solved = self._bellman.solve(self._policy)
            changes = np.abs(solved - self._values)
            self._values[:], self._changes[:] = solved, (changes.max(), changes.mean())
        else:
            self._changes[:] = self._bellman.sweep(self._values, self._policy, in_place=self._update == "in_place")
        if self._update == "solve" or self._changes[0] <= self._tolerance:
            self._is_evaluated, self.has_converged = self._improves, not self._improves

    def _scores(self) -> Array:
        """Action values, with the one to take made the highest where several tie."""
        if self._scores_at is None or self._scores_at[0] != self.steps:
            q = self._bellman.action_values(self._values)
            q[np.arange(len(q)), self._bellman.greedy(self._values)] = np.nextafter(q.max(axis=1), np.inf)
            self._scores_at = self.steps, np.where(self._bellman.model.action_mask, q, q[np.isfinite(q)].min() - 1)
        return self._scores_at[1]

    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        states = self._table.states_of(observation)
        scores = self._scores()[states]
        return (scores if action_mask is None else np.where(action_mask, scores, -np.inf)).argmax(axis=1), self._values[
            states
        ]

    def policies(self) -> dict[str, Tensor]:
        return {"values": torch.from_numpy(self._values).expand(self._seeds, -1)}

    def actor(self, seed_index: int) -> TableActor:
        return TableActor(self._table, self._scores())

    def report(self) -> dict[str, Array]:
        metrics = {"train/largest_change": self._changes[0], "train/td_error": self._changes[1]}
        if self._exact:
            metrics["value/error"] = self._exact.value_error(self._values[None, self._exact.states])[0]
        return {tag: np.full(self._seeds, value) for tag, value in metrics.items()}

    def value_table(self) -> ValueTable:
        if not self.has_converged:
            log.warning(f"The values have not converged after {self.steps:,} sweeps. Raise steps= with rlx resume.")
        shape = self._seeds, len(self._values)
        values, actions = np.broadcast_to(self._values, shape), np.broadcast_to(self._scores().argmax(axis=1), shape)
        model = self._bellman.model
        q, action_mask = (np.broadcast_to(x, (*shape, model.actions)) for x in (self._scores(), model.action_mask))
        return ValueTable(model.labels, values, actions, q, action_mask)

    def faults(self) -> dict[int, str]:
        return dict.fromkeys(range(self._seeds), "the values are not finite") if np.isinf(self._changes[0]) else {}

    def nbytes(self, steps: int | None = None) -> int:
        return self._values.nbytes * (self._bellman.model.actions + 2 * self._seeds + 1)


def _probabilities(policy: str | list[str], model: Model) -> Array:
    """From `uniform`, one action for all states, or a list with an action for each."""
    if policy == "uniform":
        return model.action_mask / model.action_mask.sum(axis=1, keepdims=True)
    numbers = {str(label): number for number, label in enumerate(model.action_labels)}
    names = [policy] * model.states if isinstance(policy, str) else policy
    for name in set(names) - numbers.keys():
        raise UsageError(f"algo.policy has the unknown action {name}. {did_you_mean(name, ['uniform', *numbers])}")
    if len(names) != model.states:
        raise UsageError(
            f"algo.policy lists {len(names)} actions, but there are {model.states} states, terminal ones too."
        )
    probabilities = np.eye(model.actions)[[numbers[name] for name in names]]
    for state in np.flatnonzero((probabilities * ~model.action_mask).any(axis=1)).tolist():
        raise UsageError(
            f"algo.policy takes action {names[state]} in state {model.labels[state]}, where it is illegal."
        )
    return probabilities
