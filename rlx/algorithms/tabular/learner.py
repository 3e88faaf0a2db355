"""Learning a table from experience: Monte Carlo, SARSA, Q-learning and the cross-entropy method."""

import sys
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from rlx.algorithms.base import Algorithm, Setup, ValueTable
from rlx.algorithms.tabular import agent as rules
from rlx.algorithms.tabular.play import Limits, World, choose_all, learn_all, play
from rlx.algorithms.tabular.store import Store
from rlx.backend.update import diverged
from rlx.core.errors import UsageError
from rlx.core.schedules import Schedule
from rlx.core.types import Array, Count, Fraction, Natural, PositiveFraction
from rlx.envs.collector import Collector, Step
from rlx.envs.datasets import DatasetName, load_dataset
from rlx.envs.mdp.bellman import Bellman
from rlx.envs.task import LONGEST_EPISODE
from rlx.evaluation.exact import MOST_EXACT_STATES, Exact
from rlx.networks.table import TableActor
from rlx.replay.uniform import NoReplay, UniformReplay

Method = Literal["monte_carlo", "sarsa", "expected_sarsa", "q_learning", "cross_entropy"]

_STEPS_AT_ONCE = 2_000_000  # Over all seeds: about a tenth of a second, after which Ctrl-C is heard.
_NEVER = sys.maxsize


class TableUpdate(NamedTuple):
    state: int
    action: int
    reward: float
    next_state: int
    next_action: int  # −1 where none has been chosen.
    terminal: bool
    old: float
    target: float
    new: float


class Tabular(Algorithm):
    """conf/family/tabular.yaml explains each setting."""

    saved = ("_active", "_store", "collector", "_pretrained")

    def __init__(
        self,
        setup: Setup,
        *,
        method: Method,
        gamma: Fraction,
        double: bool,
        n_step: Count,
        visit: Literal["first", "every"],
        lr: PositiveFraction | None,
        lr_schedule: Schedule,
        epsilon: Schedule,
        initial_value: float | list[float],
        batch_size: Count,
        percentile: Annotated[float, Field(ge=0, le=100)],
        dataset: DatasetName | None,
        pretrain_epochs: Natural,
    ) -> None:
        task = setup.task
        _check(setup, method, double, n_step, dataset)
        self.gamma, self._task, self._seeds = gamma, task, len(setup.seeds)
        self._table, self._epsilon, self._lr_schedule = setup.make_table(), epsilon, lr_schedule
        self._is_cross_entropy = method == "cross_entropy"
        self._batch, self._percentile = batch_size if self._is_cross_entropy else _NEVER, percentile
        self._blend = lr or 1.0
        is_episodic = method in ("monte_carlo", "cross_entropy")
        capacity = dict(setup.replay.arguments).get("capacity") or 0
        self._rule = rules.Rule(
            method=getattr(rules, method.upper()),
            gamma=gamma,
            n_step=_NEVER if is_episodic else n_step,
            first_visit=method == "monte_carlo" and visit == "first",
            # Cross-entropy keeps values only to report them.
            lr=0.05 if self._is_cross_entropy else lr or 0.0,
            lr_schedule=lr_schedule.numbers,
            epsilon=epsilon.numbers,
            replays=batch_size if capacity else 0,
        )
        if isinstance(initial_value, list) and len(initial_value) != self._table.states:
            raise UsageError(
                f"algo.initial_value lists {len(initial_value)} values, but there are {self._table.states} states, "
                "terminal ones too."
            )
        self._store = Store(self._rule, setup.seeds, task, self._table.states, double, initial_value, capacity)
        self._active = np.ones(self._seeds, bool)
        self._episode_budget = setup.episodes or _NEVER

        self._exact = self._world = None
        if task.model and setup.trains:
            bellman = Bellman(task, setup.rewards, gamma)
            if task.model.states <= MOST_EXACT_STATES:
                self._exact = Exact(bellman, bellman.optimal_values(), task.first_state)
            if task.is_its_model and task.num_envs == 1:
                is_best = self._exact.is_best if self._exact else np.zeros((0, 0), bool)
                limit = task.time_limit or LONGEST_EPISODE
                self._world = World(task.model.dynamics, bellman.outcome_rewards, setup.rewards.scale, limit, is_best)
                self.unit = "episodes" if setup.only_episodes else "steps"
        if self._world is None:
            self.collector = Collector(task, setup.seeds, setup.rewards, gamma, setup.threads, LONGEST_EPISODE)
            self.stride = task.num_envs

        self._pretrain_epochs, self._pretrained = pretrain_epochs if dataset else 0, 0
        if dataset and setup.trains:
            self._demonstrations = load_dataset(dataset, task).steps(setup.rewards, gamma)

    def iterate(self, until: int) -> None:
        if self._pretrained < self._pretrain_epochs:
            self._pretrain()
        elif self._world:
            self._play(self._world, until)
        else:
            assert self.collector
            self._step(self.collector)

    def _play(self, world: World, until: int) -> None:
        store, at_once = self._store, _STEPS_AT_ONCE // self._seeds
        if self.unit == "episodes":
            length = store.agent.tallies["steps"].mean() / self.steps if self.steps else world.time_limit
            self.steps = min(until, self.steps + int(at_once / length) + 1)
            steps, episodes = _NEVER, self.steps
        else:
            self.steps = min(until, self.steps + at_once)
            steps, episodes = self.steps, self._episode_budget
        while True:
            play(self._rule, store.agent, world, Limits(steps, episodes, self._batch, store.length_limit), self._active)
            if not self._tend():
                return

    def _step(self, collector: Collector) -> Step:
        shape = self._seeds, self.stride
        states = self._states(collector.observation, collector.action_mask, shape)
        actions = np.empty(shape, np.int64)
        choose_all(self._rule, self._store.agent, states, actions)
        self._learn(self._store.agent, states, step := collector.step(actions.ravel()))
        self._tend()
        self.steps += self.stride
        return step

    def explained_step(self, collector: Collector) -> TableUpdate:
        """One step of one seed's one environment, where that makes one update."""
        agent = self._store.agent
        before = agent.q[0, 0].copy()
        agent.sums[:] = 0
        step = self._step(collector)
        state, next_state = (int(self._table.states_of(x)[0]) for x in (step.observation, step.next_observation))
        old, new = before[state, step.action[0]], agent.q[0, 0, state, step.action[0]]
        target = old - np.sign(old - new) * agent.sums["error"][0]
        next_action = int(agent.lanes["action"][0, 0])
        return TableUpdate(
            state, step.action[0], step.reward[0], next_state, next_action, step.terminal[0], old, target, new
        )

    def _pretrain(self) -> None:
        """One pass over the recorded steps. They move the table, and count toward no budget or schedule."""
        fields = (x if x is None else np.concatenate([x] * self._seeds) for x in self._demonstrations)
        step = Step(*fields)  # type: ignore[arg-type]
        with self._store.off_the_clock() as agent:
            self._learn(agent, self._states(step.observation, None, (self._seeds, -1)), step)
        self._pretrained += 1

    def _learn(self, agent: rules.Agent, states: Array, step: Step) -> None:
        next_states = self._states(step.next_observation, step.next_action_mask, states.shape)
        action, reward, terminal, ended = (
            x.reshape(states.shape) for x in (step.action, step.reward.astype(float), step.terminal, step.ended)
        )
        learn_all(self._rule, agent, self._active, states, action, reward, next_states, terminal, ended)

    def _states(self, observation: Array, action_mask: Array | None, shape: tuple[int, ...]) -> Array:
        states = self._table.states_of(observation).reshape(shape)
        if action_mask is not None:
            self._store.agent.action_mask[np.arange(self._seeds)[:, None], states] = action_mask.reshape(
                *states.shape, -1
            )
        return states

    def _tend(self) -> bool:
        """Do what compiled code cannot. Returns whether any seed had paused for it."""
        has_grown = self._store.make_room()
        if not self._is_cross_entropy:
            return has_grown
        ready = np.flatnonzero(self._store.agent.tallies["batch"] >= self._batch).tolist()
        for seed in ready:
            self._store.follow_elite(seed, self._percentile, self._blend)
        return has_grown or bool(ready)

    def _scores(self) -> Array:
        return self._store.agent.policy if self._is_cross_entropy else self._store.agent.q[:, 0]

    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        states = self._table.states_of(observation)
        seeds = np.arange(self._seeds).repeat(len(states) // self._seeds)
        scores = self._scores()[seeds, states]
        action = (scores if action_mask is None else np.where(action_mask, scores, -np.inf)).argmax(axis=1)
        return action, self._store.agent.q[seeds, 0, states, action]

    def policies(self) -> dict[str, Tensor]:
        return {"q": torch.from_numpy(self._store.agent.q[:, 0]), "policy": torch.from_numpy(self._store.agent.policy)}

    def actor(self, seed_index: int) -> TableActor:
        return TableActor(self._table, self._scores()[seed_index])

    def report(self) -> dict[str, Array]:
        agent = self._store.agent

        def mean(total: str, count: str) -> Array:
            return agent.sums[total] / np.where(agent.sums[count] > 0, agent.sums[count], np.nan)

        metrics = {
            "train/return": mean("score", "episodes"),
            "train/episode_length": mean("length", "episodes"),
            "train/td_error": mean("error", "updates"),
        }
        if self._task.actions > 1:
            metrics["train/first_action_mistakes"] = mean("mistakes", "openings")
        agent.sums[:] = 0
        if not self._is_cross_entropy:
            metrics["train/epsilon"] = self._epsilon.at_each(agent.tallies["steps"])
            if self._rule.lr:
                metrics["train/lr"] = self._rule.lr * self._lr_schedule.at_each(agent.tallies["steps"])
        if self._exact:
            metrics |= self._exact.errors(agent.q[:, 0, self._exact.states])
        return metrics | self.collector.report() if self.collector else metrics

    def value_table(self) -> ValueTable:
        agent, model = self._store.agent, self._task.model
        actions = np.where(agent.action_mask, self._scores(), -np.inf).argmax(axis=-1)
        values = np.take_along_axis(agent.q[:, 0], actions[..., None], axis=-1)[..., 0]
        return ValueTable(
            model.labels if model else self._table.labels(), values, actions, agent.q[:, 0], agent.action_mask
        )

    def episodes(self) -> Array:
        return self._store.agent.tallies["episodes"]

    def work_done(self) -> Array:
        return self._store.agent.tallies["steps"]

    def retire(self, seed_index: int) -> None:
        super().retire(seed_index)
        self._active[seed_index] = False

    def faults(self) -> dict[int, str]:
        return diverged(self._store.agent.sums["error"]) | (self.collector.faults if self.collector else {})

    def nbytes(self, steps: int | None = None) -> int:
        return self._store.nbytes


def _check(setup: Setup, method: Method, double: bool, n_step: int, dataset: str | None) -> None:
    is_off_policy = method in ("q_learning", "expected_sarsa")
    refused = {
        "algo.double=true": double and method != "q_learning",
        f"algo.n_step={n_step}": n_step > 1 and method in ("monte_carlo", "cross_entropy"),
        "algo.dataset": dataset and not is_off_policy,
    }
    for setting in filter(refused.get, refused):
        raise UsageError(f"{setting} has no meaning in algo={setup.name}. Leave it out, or use algo=q_learning.")
    if not is_off_policy:
        setup.refuse_replay("learns from its current policy alone")
    if setup.replay.target not in (NoReplay, UniformReplay):
        raise UsageError(f"Tabular methods take replay=none or replay=uniform, not replay={setup.replay.name}.")
