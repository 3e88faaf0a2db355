"""Any environment with PettingZoo's parallel API."""

import pkgutil
import sys
from collections.abc import Callable
from itertools import pairwise
from typing import Any, Self

import numpy as np

from rlx.core.errors import UsageError, describe
from rlx.core.imports import import_extra, import_named
from rlx.core.remote import Remote
from rlx.core.types import Array, Count
from rlx.envs.adapters.checks import as_number, check_result, trying
from rlx.envs.adapters.maker import Maker
from rlx.envs.task import Outcome, RenderedSimulator, Simulator
from rlx.envs.team import Layout, TeamTask, given_mask

_SMALLEST_NORMAL = np.finfo(np.float32).tiny


class ZooTask(TeamTask):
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
        self.name, self._kwargs, self._uses_state = id, kwargs, use_state
        self.maker = Maker(id, self._construct)
        self.maker.inspect(self._examine, may_refuse=True)
        # Another process cannot import a class from a notebook or a script.
        self.steps_in_processes = not id.startswith("__main__")
        super().__init__(id, self.layout, num_envs, time_limit, mixed_policy)

    def _examine(self, env: Any) -> None:
        with trying(self.name, "reset"):
            observations, infos = check_result(self.name, "reset", env.reset(seed=0))
        if not hasattr(env, "possible_agents"):
            raise UsageError(f"{self.name} has no `possible_agents`. List every agent that can appear in it there.")
        with trying(self.name, "declaring its spaces"):
            agents = {key: (env.observation_space(key), env.action_space(key)) for key in env.possible_agents}
            state = getattr(env, "state_space", None) if self._uses_state else None
            self.layout, self.metadata = Layout(self.name, agents, state), getattr(env, "metadata", {})
        with trying(self.name, "reset"):
            masks = (given_mask(observations.get(key), (infos or {}).get(key)) for key in agents)
            self.has_action_masks = any(mask is not None for mask in masks)
            for agent in self.layout.agents:
                if agent.key in observations:
                    agent.check.packed_by_part(observations[agent.key])
            _, action_mask = (shard := Shard(self, [env])).reset({0: 0})
        actions = [agent.idle_action(action_mask[0]) for agent in self.layout.agents]
        with trying(self.name, "step"):
            shard.step(np.concatenate(actions)[None], np.ones(1, bool))

    def _construct(self, **kwargs: Any) -> Any:
        zoo = import_extra("pettingzoo", self.name, "pettingzoo")
        if self.name.startswith("mpe2"):
            import_extra("mpe2", self.name, "pettingzoo")
        kwargs = self._kwargs | kwargs
        try:
            named = self._named()
            make = named if callable(named) else getattr(named, "parallel_env", None) or getattr(named, "env", None)
            env = make and make(**kwargs)
        except UsageError:
            raise
        except Exception as error:
            given = f" with env.kwargs={kwargs}" if kwargs else ""
            raise UsageError(f"{self.name} cannot start{given}: {describe(error)}") from error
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

    def _named(self) -> Any:
        try:
            return import_named("env.id", self.name)
        except UsageError as error:
            package, _, name = self.name.rpartition(".")
            folders = getattr(sys.modules.get(package), "__path__", [])
            stem = name.rstrip("0123456789")
            if newer := [module.name for module in pkgutil.iter_modules(folders) if module.name.startswith(stem)]:
                raise UsageError(f"{package} has no {name}. Did you mean env.id={package}.{newer[-1]}?") from error
            raise

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        # An evaluation is over before another process would have started.
        return ZooSimulator(self, copies, 1 if evaluation or not self.steps_in_processes else min(threads, copies))

    def rendered_simulator(self) -> RenderedSimulator:
        if "rgb_array" not in self.metadata.get("render_modes", ()):
            raise UsageError(f"{self.name} has no rgb_array render mode, so there is no video.")
        return RenderedZooSimulator(self)


class Shard:
    """The copies that one process steps. Each method returns new arrays, with a row for each."""

    def __init__(self, task: ZooTask, envs: list[Any]) -> None:
        self.envs, self._name, self._layout, copies = envs, task.name, task.layout, len(envs)
        self._rows, self._action_mask = (
            np.tile(task.layout.blank, (copies, 1)),
            np.ones((copies, task.layout.choices), bool),
        )

    @classmethod
    def of_new_copies(cls, task: ZooTask, copies: int, **kwargs: Any) -> Self:
        return cls(task, [task.maker(**kwargs) for _ in range(copies)])

    def reset(self, seeds: dict[int, int | None]) -> tuple[Array, ...]:
        for copy, seed in seeds.items():
            observations, infos = check_result(self._name, "reset", self.envs[copy].reset(seed=seed))
            self._observe(copy, observations, infos, {})
        return self._arrays()

    def step(self, actions: Array, active: Array) -> tuple[Array, ...]:
        agents, rewards = self._layout.agents, np.zeros((len(actions), len(self._layout.agents)))
        for copy in np.flatnonzero(active).tolist():
            env, row = self.envs[copy], actions[copy]
            chosen = {agent.key: agent.env_action(row) for agent in agents if agent.key in env.agents}
            observations, paid, terminations, _, infos = check_result(self._name, "step", env.step(chosen))
            rewards[copy] = [as_number(self._name, "a reward", paid.get(agent.key, 0.0)) for agent in agents]
            self._observe(copy, observations, infos, terminations)
        return *self._arrays(), rewards

    def _arrays(self) -> tuple[Array, Array]:
        # The training process flushes denormals and the others do not, which must not show.
        return np.where(np.abs(self._rows) < _SMALLEST_NORMAL, 0, self._rows), self._action_mask.copy()

    def _observe(self, copy: int, observations: dict[Any, Any], infos: Any, terminations: dict[Any, bool]) -> None:
        layout, env, row = self._layout, self.envs[copy], self._rows[copy]
        living = {key: seen for key, seen in observations.items() if not terminations.get(key)}
        layout.write(row, self._action_mask[copy], living, infos or {})
        row[layout.alive] = [agent.key in living for agent in layout.agents]
        row[layout.acting] = acting = [agent.key in env.agents for agent in layout.agents]
        if sum(acting) < len(env.agents):
            raise UsageError(f"{self._name} has the agents {env.agents}, which are not all in its `possible_agents`.")
        if layout.state_format:
            row[layout.state] = layout.state_check.packed(env.state()).ravel()

    def close(self) -> None:
        for env in self.envs:
            env.close()


class ZooSimulator(Simulator):
    """This process steps the first shard, while a process of its own steps each of the others."""

    def __init__(self, task: ZooTask, copies: int, processes: int, **kwargs: Any) -> None:
        self._task = task
        self._spans = [range(*ends) for ends in pairwise(copies * part // processes for part in range(processes + 1))]
        self._others = [Remote(Shard.of_new_copies, task, len(span)) for span in self._spans[1:]]
        self._own = Shard.of_new_copies(task, len(self._spans[0]), **kwargs)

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
        self.observation, action_mask, *rest = map(np.concatenate, zip(*results, strict=True))
        self.action_mask = action_mask if self._task.has_action_masks else None
        return rest

    def close(self) -> None:
        for other in self._others:
            other.close()
        self._own.close()


class RenderedZooSimulator(ZooSimulator, RenderedSimulator):
    def __init__(self, task: ZooTask) -> None:
        super().__init__(task, 1, 1, render_mode="rgb_array")
        self.frames_per_second = task.metadata.get("render_fps", 10)

    def picture(self) -> Array:
        return np.asarray(self._own.envs[0].render(), np.uint8)
