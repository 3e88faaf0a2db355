"""Any Gymnasium environment."""

from contextlib import closing
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np

from rlx.core.errors import UsageError, did_you_mean, missing_extra
from rlx.core.types import Array, Count
from rlx.envs import noisy_cartpole  # noqa: F401  (It registers itself.)
from rlx.envs.classic import BATCHED
from rlx.envs.gym_model import is_toy_text, model_of
from rlx.envs.model import Model
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import FilmedSimulator, Outcome, Simulator, Task

_NO_TIME_LIMIT = -1


class GymTask(Task):
    def __init__(
        self,
        *,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count,
        time_limit: Count | None,
        rescale: bool,
    ) -> None:
        self.name = id
        self.num_envs = num_envs
        self.rescale = rescale
        self.kwargs = {key: value for key, value in kwargs.items() if key != "max_episode_steps"}

        with self._make_checked(kwargs) as env:
            assert env.spec is not None
            self.time_limit = time_limit or env.spec.max_episode_steps
            self.observations = ObservationFormat(env.observation_space)
            self.action_space = env.action_space
            self.metadata = env.metadata
            self.has_action_masks = "action_mask" in env.reset(seed=0)[1]
            self._is_toy_text = is_toy_text(env)

    @cached_property
    def model(self) -> Model | None:
        with closing(self.make()) as env:
            return model_of(env)

    @property
    def is_its_model(self) -> bool:
        return self._is_toy_text and self.model is not None

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        if self.name in BATCHED and not self.kwargs and copies >= BATCHED[self.name].least_copies:
            return BATCHED[self.name](copies)
        if self.is_its_model and self.model:
            from rlx.envs.sampling import ModelSimulator  # It needs Numba, which is slow to import.

            return ModelSimulator(self.model, copies, has_action_masks=self.has_action_masks)
        return GymSimulator(self, copies)

    def filmed_simulator(self) -> FilmedSimulator:
        if "rgb_array" not in self.metadata.get("render_modes", ()):
            raise UsageError(f"{self.name} has no rgb_array render mode, so it cannot be filmed.")
        return FilmedGymSimulator(self)

    def make(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        """One copy with no time limit: rlx counts the steps, so that evaluation can play on past it."""
        return gymnasium.make(
            self.name, max_episode_steps=_NO_TIME_LIMIT, disable_env_checker=True, **self.kwargs | kwargs
        )

    def _make_checked(self, kwargs: dict[str, Any]) -> gymnasium.Env[Any, Any]:
        if self.name.startswith("ALE/") or "NoFrameskip" in self.name:
            raise UsageError(f"env.id={self.name} is an Atari game. Use env=atari env.game=NAME.")
        try:
            return gymnasium.make(self.name, **kwargs)
        except gymnasium.error.DependencyNotInstalled as error:
            if "box2d" in str(error).lower():
                raise missing_extra(self.name, "box2d") from error
            raise UsageError(f"{self.name} cannot start: {error}") from error
        except ModuleNotFoundError as error:
            raise UsageError(
                f"env.id={self.name} needs a module that is neither installed nor in the working "
                f"directory: {error.__cause__ or error}."
            ) from error
        except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
            hint = did_you_mean(self.name.rpartition(":")[2], gymnasium.registry)
            raise UsageError(f"Unknown environment env.id={self.name}. {hint}") from error
        except gymnasium.error.Error as error:
            raise UsageError(f"env.id={self.name} cannot start: {error}") from error
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            if not kwargs:
                raise
            raise UsageError(f"{self.name} does not accept env.kwargs={kwargs}: {error!r}") from error


class GymSimulator(Simulator):
    def __init__(self, task: GymTask, copies: int, **kwargs: Any) -> None:
        self._envs = [task.make(**kwargs) for _ in range(copies)]
        self._pack = task.observations.pack
        self._env_actions = task.env_actions
        self.observation = np.zeros((copies, *task.observations.shape), task.observations.dtype)
        if task.has_action_masks:
            self.legal = np.ones((copies, task.actions), bool)

    def reset(self, seeds: dict[int, int | None]) -> None:
        self._renew_arrays()
        for copy, seed in seeds.items():
            self._observe(copy, *self._envs[copy].reset(seed=seed))

    def step(self, actions: Array, active: Array) -> Outcome:
        self._renew_arrays()
        reward = np.zeros(len(actions))
        terminated, truncated = np.zeros((2, len(actions)), bool)
        env_actions = self._env_actions(actions)
        for copy in np.flatnonzero(active).tolist():
            result = self._envs[copy].step(env_actions[copy])
            observation, reward[copy], terminated[copy], truncated[copy], info = result
            self._observe(copy, observation, info)
        return Outcome(reward, terminated, truncated, terminal=terminated)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _renew_arrays(self) -> None:
        self.observation = self.observation.copy()
        if self.legal is not None:
            self.legal = self.legal.copy()

    def _observe(self, copy: int, observation: Any, info: dict[str, Any]) -> None:
        self.observation[copy] = self._pack(observation)
        if self.legal is not None:
            # An episode's last step often has no mask, or an empty one.
            mask = info.get("action_mask")
            self.legal[copy] = mask if np.any(mask) else True


class FilmedGymSimulator(GymSimulator, FilmedSimulator):
    def __init__(self, task: GymTask) -> None:
        super().__init__(task, 1, render_mode="rgb_array")
        self.frames_per_second = task.metadata.get("render_fps", 30)

    def picture(self) -> Array:
        return np.asarray(self._envs[0].render(), np.uint8)
