"""Any environment with PettingZoo's parallel API."""

from collections.abc import Callable
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.imports import import_extra, import_named
from rlx.core.remote import Remote
from rlx.core.types import Array, Count
from rlx.envs.task import FilmedSimulator, Outcome, Simulator
from rlx.envs.team import Layout, TeamTask, action_mask


class ZooTask(TeamTask):
    steps_in_processes = True

    def __init__(
        self,
        *,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count,
        time_limit: Count | None,
        use_state: bool,
        mixed_policy: bool,
    ) -> None:
        self.name, self._kwargs = id, kwargs
        with closing(self.make()) as env:
            agents = {key: (env.observation_space(key), env.action_space(key)) for key in env.possible_agents}
            layout = Layout(agents, getattr(env, "state_space", None) if use_state else None)
            observations, infos = env.reset(seed=0)
            masks = (action_mask(observations.get(key), infos.get(key)) for key in agents)
            self.has_action_masks = any(mask is not None for mask in masks)
            self.metadata = getattr(env, "metadata", {})
        super().__init__(id, layout, num_envs, time_limit, mixed_policy)

    def make(self, **kwargs: Any) -> Any:
        zoo = import_extra("pettingzoo", self.name, "pettingzoo")
        if self.name.startswith("mpe2"):
            import_extra("mpe2", self.name, "pettingzoo")
        named = import_named("env.id", self.name)
        make = named if callable(named) else getattr(named, "parallel_env", None) or getattr(named, "env", None)
        try:
            env = make and make(**self._kwargs | kwargs)
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            raise UsageError(f"{self.name} cannot start with env.kwargs={self._kwargs | kwargs}: {error!r}") from error
        if isinstance(env, zoo.AECEnv):
            raise UsageError(
                f"{self.name} is turn-based, and the multi-agent methods need PettingZoo's parallel API. For games "
                "of turns, use algo=alphazero or algo=alphago, with env=go, env=connect_four or env=tic_tac_toe."
            )
        if not isinstance(env, zoo.ParallelEnv):
            raise UsageError(
                f"env.id={self.name} must be a module with `parallel_env`, or make a ParallelEnv when called."
            )
        return env

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        # An evaluation is over before another process would have started.
        return ZooSimulator(self, copies, 1 if evaluation else min(threads, copies))

    def filmed_simulator(self) -> FilmedSimulator:
        if "rgb_array" not in self.metadata.get("render_modes", ()):
            raise UsageError(f"{self.name} has no rgb_array render mode, so it cannot be filmed.")
        return FilmedZooSimulator(self)


class Shard:
    """The copies that one process steps. Each method returns new arrays, with a row for each."""

    def __init__(self, task: ZooTask, copies: int, **kwargs: Any) -> None:
        self.envs, self._layout = [task.make(**kwargs) for _ in range(copies)], task.layout
        self._rows, self._legal = np.tile(task.layout.blank, (copies, 1)), np.ones((copies, task.layout.choices), bool)

    def reset(self, seeds: dict[int, int | None]) -> tuple[Array, ...]:
        for copy, seed in seeds.items():
            observations, infos = self.envs[copy].reset(seed=seed)
            self._observe(copy, observations, infos, {})
        return self._rows.copy(), self._legal.copy()

    def step(self, actions: Array, active: Array) -> tuple[Array, ...]:
        agents, rewards = self._layout.agents, np.zeros((len(actions), len(self._layout.agents)))
        for copy in np.flatnonzero(active).tolist():
            env, row = self.envs[copy], actions[copy]
            chosen = {agent.key: agent.env_action(row) for agent in agents if agent.key in env.agents}
            observations, paid, terminations, _, infos = env.step(chosen)
            rewards[copy] = [paid.get(agent.key, 0) for agent in agents]
            self._observe(copy, observations, infos, terminations)
        return self._rows.copy(), self._legal.copy(), rewards

    def _observe(self, copy: int, observations: dict[Any, Any], infos: Any, terminations: dict[Any, bool]) -> None:
        layout, env, row = self._layout, self.envs[copy], self._rows[copy]
        living = {key: seen for key, seen in observations.items() if not terminations.get(key)}
        layout.write(row, self._legal[copy], living, infos)
        row[layout.alive] = [agent.key in living for agent in layout.agents]
        row[layout.acting] = [agent.key in env.agents for agent in layout.agents]
        if layout.state_format:
            row[layout.state] = np.ravel(layout.state_format.pack(env.state()))

    def close(self) -> None:
        for env in self.envs:
            env.close()


class ZooSimulator(Simulator):
    """This process steps the first shard, while a process of its own steps each of the others."""

    def __init__(self, task: ZooTask, copies: int, processes: int, **kwargs: Any) -> None:
        self._task = task
        self._spans = [range(*ends) for ends in pairwise(copies * part // processes for part in range(processes + 1))]
        self._others = [Remote(Shard, task, len(span)) for span in self._spans[1:]]
        self._own = Shard(task, len(self._spans[0]), **kwargs)

    def reset(self, seeds: dict[int, int | None]) -> None:
        self._call("reset", lambda span: [{copy - span.start: seed for copy, seed in seeds.items() if copy in span}])

    def step(self, actions: Array, active: Array) -> Outcome:
        (rewards,) = self._call("step", lambda span: [actions[span], active[span]])
        layout = self._task.layout
        is_over = self.observation[:, layout.acting].sum(axis=1) == 0
        return Outcome(rewards, is_over, np.zeros_like(is_over), terminal=self.observation[:, layout.alive] == 0)

    def _call(self, method: str, arguments: Callable[[range], list[Any]]) -> list[Array]:
        for other, span in zip(self._others, self._spans[1:], strict=True):
            other.send(method, *arguments(span))
        results = [getattr(self._own, method)(*arguments(self._spans[0])), *(other.receive() for other in self._others)]
        self.observation, legal, *rest = map(np.concatenate, zip(*results, strict=True))
        self.legal = legal if self._task.has_action_masks else None
        return rest

    def close(self) -> None:
        for other in self._others:
            other.close()
        self._own.close()


class FilmedZooSimulator(ZooSimulator, FilmedSimulator):
    def __init__(self, task: ZooTask) -> None:
        super().__init__(task, 1, 1, render_mode="rgb_array")
        self.frames_per_second = task.metadata.get("render_fps", 10)

    def picture(self) -> Array:
        return np.asarray(self._own.envs[0].render(), np.uint8)
