"""One of rlx's own tasks as a Gymnasium environment."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from rlx.core.imports import import_named
from rlx.core.streams import SEED_LIMIT
from rlx.envs.task import Task


class TaskEnv(gymnasium.Env[Any, Any]):
    """A task that Gymnasium does not have, as `rlx record` plays it. Stored data sets name this class."""

    def __init__(self, settings: dict[str, Any]) -> None:
        arguments = dict(settings)
        make = import_named("env._target_", arguments.pop("_target_"))
        if "file" in arguments:
            arguments["file"] = Path(arguments["file"])  # JSON holds it as text.
        self._task: Task = make(**arguments)
        self._simulator = self._task.simulator(1, threads=1)
        self.observation_space, self.action_space = self._task.observations.space, self._task.action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._simulator.reset({0: int(self.np_random.integers(SEED_LIMIT))})
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = (
            np.reshape(action, (1, -1)) if self._task.is_continuous else np.array([action]) - self._task.first_action
        )
        outcome = self._simulator.step(actions, np.ones(1, bool))
        observation, info = self._observe()
        return observation, float(outcome.reward[0]), bool(outcome.terminated[0]), bool(outcome.truncated[0]), info

    def close(self) -> None:
        self._simulator.close()

    def _observe(self) -> tuple[Any, dict[str, Any]]:
        masks = self._simulator.action_mask
        info = {} if masks is None else {"action_mask": masks[0].astype(np.int8)}
        return self._task.observations.unpack(self._simulator.observation[0]), info
