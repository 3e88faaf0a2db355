"""Any environment with PettingZoo's parallel API."""

import pkgutil
import sys
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from rlx.core.errors import UsageError, describe
from rlx.core.imports import import_extra, import_named
from rlx.core.types import Array, Count, Positive
from rlx.envs.adapters.checks import as_number, check_result, trying
from rlx.envs.adapters.maker import Maker
from rlx.envs.infos import Numbers, team_numbers_in
from rlx.envs.task import Outcome, RenderedSimulator, Simulator
from rlx.envs.team import Layout, TeamTask, given_mask
from rlx.envs.workers import USUAL_TIMEOUT, WorkerCount, Workers


class ZooTask(TeamTask):
    steps_in_processes = True
    workers: Workers

    def __init__(
        self,
        *,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count,
        time_limit: Count | None,
        use_state: bool,
        mixed_policy: bool,
        workers: WorkerCount = "auto",
        worker_timeout: Positive = USUAL_TIMEOUT,
    ) -> None:
        self.name, self._kwargs, self._uses_state = id, kwargs, use_state
        self._make: Any = None  # Found once, since a worker could not find what a script defines.
        self.maker = Maker(id, self._construct)
        self.maker.inspect(self._examine, may_refuse=True)
        self.workers = Workers(self, ZooSimulator.of_new_copies, workers, worker_timeout)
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
            (simulator := ZooSimulator(self, [env])).reset({0: 0})
        with trying(self.name, "step"):
            simulator.step(self.idle_action(simulator.action_mask), np.ones(1, bool))

    def _construct(self, **kwargs: Any) -> Any:
        zoo = import_extra("pettingzoo", self.name, "pettingzoo")
        if self.name.startswith("mpe2"):
            import_extra("mpe2", self.name, "pettingzoo")
        kwargs = self._kwargs | kwargs
        try:
            named = self._make or self._named()
            make = named if callable(named) else getattr(named, "parallel_env", None) or getattr(named, "env", None)
            self._make, env = make, make and make(**kwargs)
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
        return self.workers.simulator(copies, evaluation=evaluation)

    def rendered_simulator(self) -> RenderedSimulator:
        if "rgb_array" not in self.metadata.get("render_modes", ()):
            raise UsageError(f"{self.name} has no rgb_array render mode, so there is no video.")
        return RenderedZooSimulator(self)


class ZooSimulator(Simulator):
    def __init__(self, task: ZooTask, envs: list[Any]) -> None:
        self._envs, self._name, self._layout = envs, task.name, task.layout
        self.observation = np.tile(task.layout.blank, (len(envs), 1))
        self._allowed = np.ones((len(envs), task.layout.choices), bool)
        self.action_mask = self._allowed if task.has_action_masks else None
        self._infos: list[dict[Any, Any]] = [{} for _ in envs]  # By agent. One that has left keeps its last.

    @classmethod
    def of_new_copies(cls, task: ZooTask, copies: int) -> Self:
        return cls(task, [task.maker() for _ in range(copies)])

    def reset(self, seeds: dict[int, int | None]) -> None:
        self._renew_arrays()
        for copy, seed in seeds.items():
            observations, infos = check_result(self._name, "reset", self._envs[copy].reset(seed=seed))
            self._infos[copy] = {}
            self._observe(copy, observations, infos, {})

    def step(self, actions: Array, active: Array) -> Outcome:
        self._renew_arrays()
        layout, agents = self._layout, self._layout.agents
        rewards = np.zeros((len(actions), len(agents)))
        for copy in np.flatnonzero(active).tolist():
            env, row = self._envs[copy], actions[copy]
            chosen = {agent.key: agent.env_action(row) for agent in agents if agent.key in env.agents}
            observations, paid, terminations, _, infos = check_result(self._name, "step", env.step(chosen))
            rewards[copy] = [as_number(self._name, "a reward", paid.get(agent.key, 0.0)) for agent in agents]
            self._infos[copy] |= infos or {}
            self._observe(copy, observations, infos, terminations)
        is_over = self.observation[:, layout.acting].sum(axis=1) == 0
        return Outcome(rewards, is_over, np.zeros_like(is_over), terminal=self.observation[:, layout.alive] == 0)

    def infos(self, copies: Sequence[int]) -> dict[int, Numbers]:
        names = {agent.key: agent.name for agent in self._layout.agents}
        return {copy: team_numbers_in(self._infos[copy], names) for copy in copies}

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _renew_arrays(self) -> None:
        self.observation = self.observation.copy()
        if self.action_mask is not None:
            self.action_mask = self._allowed = self._allowed.copy()

    def _observe(self, copy: int, observations: dict[Any, Any], infos: Any, terminations: dict[Any, bool]) -> None:
        layout, env, row = self._layout, self._envs[copy], self.observation[copy]
        living = {key: seen for key, seen in observations.items() if not terminations.get(key)}
        layout.write(row, self._allowed[copy], living, infos or {})
        row[layout.alive] = [agent.key in living for agent in layout.agents]
        row[layout.acting] = acting = [agent.key in env.agents for agent in layout.agents]
        if sum(acting) < len(env.agents):
            raise UsageError(f"{self._name} has the agents {env.agents}, which are not all in its `possible_agents`.")
        if layout.state_format:
            row[layout.state] = layout.state_check.packed(env.state()).ravel()


class RenderedZooSimulator(ZooSimulator, RenderedSimulator):
    def __init__(self, task: ZooTask) -> None:
        super().__init__(task, [task.maker(render_mode="rgb_array")])
        self.frames_per_second = task.metadata.get("render_fps", 10)

    def picture(self) -> Array:
        return np.asarray(self._envs[0].render(), np.uint8)
