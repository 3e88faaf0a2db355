"""Any Gymnasium environment."""

from contextlib import closing
from functools import cached_property
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError, describe, did_you_mean, missing_extra
from rlx.core.types import Array, Count
from rlx.envs.adapters.checks import SpaceCheck, as_number, check_result, trying
from rlx.envs.adapters.gym_model import is_toy_text, model_of
from rlx.envs.adapters.maker import Maker
from rlx.envs.builtin import noisy_cartpole  # noqa: F401  (It registers itself.)
from rlx.envs.builtin.classic import BATCHED
from rlx.envs.mdp.model import Model
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import Outcome, RenderedSimulator, Simulator, Task

MaskSource = Literal["info", "method", "observation", "none"]

_NO_TIME_LIMIT = -1
_MASK = "action_mask"


class GymTask(Task):
    mask_source: MaskSource

    def __init__(
        self,
        *,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count,
        time_limit: Count | None,
        rescale: bool,
        action_mask: MaskSource | Literal["auto"] = "auto",
    ) -> None:
        self.name = id
        self.num_envs = num_envs
        self.rescale = rescale
        self.kwargs = {key: value for key, value in kwargs.items() if key != "max_episode_steps"}
        self.time_limit = time_limit or kwargs.get("max_episode_steps")
        self.maker = Maker(id, self._construct)
        # A stored run has `action_mask` decided. It opens whatever a new run would be refused for.
        self.maker.inspect(lambda env: self._examine(env, action_mask), may_refuse=action_mask == "auto")

    def _examine(self, env: Any, action_mask: MaskSource | Literal["auto"]) -> None:
        with trying(self.name, "declaring its spaces"):
            self.observations, self.action_space = ObservationFormat(env.observation_space), env.action_space
        self.time_limit = self.time_limit or gymnasium.spec(env.spec.id).max_episode_steps
        self.time_limit = None if self.time_limit == _NO_TIME_LIMIT else self.time_limit
        self.metadata, self._is_toy_text = env.metadata, is_toy_text(env)
        check = SpaceCheck(self.name, self.observations, self.action_space, for_table=False)

        with trying(self.name, "reset"):
            observation, info = check_result(self.name, "reset", env.reset(seed=0))
            check.packed_by_part(observation)
            sources = self._mask_sources(env, info or {})
            self.mask_source = next(iter(sources), "info") if action_mask == "auto" else action_mask
            self.has_action_masks = self.mask_source in sources
            if self.mask_source in ("method", "observation") and not self.has_action_masks:
                raise UsageError(f"env.action_mask={action_mask}, but {self.name} gives no mask in that way.")
            mask = check.mask(self.mask_of(env, observation, info), may_be_empty=False)
        row = self.action_format.first_legal(None if mask is True else np.asarray(mask))
        (action,) = self.env_actions(
            row[:, 0].astype(np.int64) if isinstance(self.action_space, spaces.Discrete) else row
        )
        with trying(self.name, "step"):
            observation, reward, terminated, _, info = check_result(self.name, "step", env.step(action))
        as_number(self.name, "its reward", reward)
        if not as_number(self.name, "`terminated`", terminated):
            check.packed_by_part(observation)
        if action_mask == "auto" and not sources and self._mask_sources(env, info or {}):
            raise UsageError(f'{self.name} gives info["{_MASK}"] from step, and must give it from reset too.')

    def _mask_sources(self, env: Any, info: dict[str, Any]) -> list[MaskSource]:
        space = self.observations.space
        offers: dict[MaskSource, bool] = {
            "info": _MASK in info,
            "method": env.has_wrapper_attr("action_masks"),
            "observation": isinstance(space, spaces.Dict) and _MASK in space.spaces,
        }
        return [source for source in offers if offers[source] and not self.is_continuous]

    def mask_of(self, env: Any, observation: Any, info: dict[str, Any] | None) -> Any:
        if not self.has_action_masks:
            return None
        if self.mask_source == "method":
            masks = env.get_wrapper_attr("action_masks")
            return masks() if callable(masks) else masks
        return (info or {}).get(_MASK) if self.mask_source == "info" else self.mask_in(observation)

    def mask_in(self, observation: Any) -> Any:
        return observation[_MASK] if self.mask_source == "observation" else None

    @property
    def pinned(self) -> dict[str, Any]:
        return {"action_mask": self.mask_source}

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
            from rlx.envs.mdp.sampling import ModelSimulator  # It needs Numba, which is slow to import.

            return ModelSimulator(self.model, copies, has_action_masks=self.has_action_masks)
        return GymSimulator(self, copies)

    def rendered_simulator(self) -> RenderedSimulator:
        if "rgb_array" not in self.metadata.get("render_modes", ()):
            raise UsageError(f"{self.name} has no rgb_array render mode, so there is no video.")
        return RenderedGymSimulator(self)

    def make(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        """One copy with no time limit: rlx counts the steps, so that evaluation can play on past it."""
        return self.maker.bare(**kwargs)

    def _construct(self, **more: Any) -> gymnasium.Env[Any, Any]:
        name, kwargs = self.name, self.kwargs | more
        if name.startswith("ALE/") or "NoFrameskip" in name:
            raise UsageError(f"env.id={name} is an Atari game. Use env=atari env.game={name}.")
        try:
            return gymnasium.make(name, max_episode_steps=_NO_TIME_LIMIT, disable_env_checker=True, **kwargs)
        except gymnasium.error.DependencyNotInstalled as error:
            if "box2d" in str(error).lower():
                raise missing_extra(name, "box2d") from error
            raise UsageError(f"{name} cannot start: {error}") from error
        except ModuleNotFoundError as error:
            raise UsageError(
                f"env.id={name} needs a module that is neither installed nor in the working "
                f"directory: {error.__cause__ or error}."
            ) from error
        except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv) as error:
            hint = did_you_mean(name.rpartition(":")[2], gymnasium.registry)
            raise UsageError(f"Unknown environment env.id={name}. {hint}") from error
        except Exception as error:
            given = f" with env.kwargs={kwargs}" if kwargs else ""
            raise UsageError(f"{name} cannot start{given}: {describe(error)}") from error


class GymSimulator(Simulator):
    def __init__(self, task: GymTask, copies: int, **kwargs: Any) -> None:
        self._task, self._envs = task, [task.maker(**kwargs) for _ in range(copies)]
        self._check = SpaceCheck(task.name, task.observations, task.action_space, for_table=task.is_tabulated)
        self.observation = np.zeros((copies, *task.observations.shape), task.observations.dtype)
        if task.has_action_masks:
            self.action_mask = np.ones((copies, task.mask_size), bool)

    def reset(self, seeds: dict[int, int | None]) -> None:
        self._renew_arrays()
        started = np.zeros(len(self._envs), bool)
        for copy, seed in seeds.items():
            observation, info = check_result(self._task.name, "reset", self._envs[copy].reset(seed=seed))
            self._observe(copy, observation, info, False, False)
            started[copy] = True
        self._check.check_range(self.observation, started)

    def step(self, actions: Array, active: Array) -> Outcome:
        self._renew_arrays()
        name, rewards = self._task.name, np.zeros(len(actions))
        terminated, truncated = np.zeros((2, len(actions)), bool)
        env_actions = self._task.env_actions(actions)
        for copy in active.nonzero()[0].tolist():
            result = self._envs[copy].step(env_actions[copy])
            try:
                observation, reward, is_over, is_cut, info = result
                rewards[copy], terminated[copy], truncated[copy] = reward, is_over, is_cut
            except TypeError, ValueError:
                observation, reward, is_over, is_cut, info = check_result(name, "step", result)
                rewards[copy] = as_number(name, "its reward", reward)
                terminated[copy] = is_over = as_number(name, "`terminated`", is_over)
                truncated[copy] = is_cut = as_number(name, "`truncated`", is_cut)
            self._observe(copy, observation, info, is_over, is_cut)
        if self._check.has_ranges:
            self._check.check_range(self.observation, active & ~terminated)
        return Outcome(rewards, terminated, truncated, terminal=terminated)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _renew_arrays(self) -> None:
        self.observation = self.observation.copy()
        if self.action_mask is not None:
            self.action_mask = self.action_mask.copy()

    def _observe(self, copy: int, observation: Any, info: dict[str, Any], is_over: Any, is_cut: Any) -> None:
        # Nothing is read from the observation of a termination, and some environments give none.
        if observation is not None or not is_over:
            self.observation[copy] = self._check.packed(observation)
        if self.action_mask is not None:
            mask = None if is_over else self._task.mask_of(self._envs[copy], observation, info)
            flags = self._check.mask(mask, may_be_empty=is_cut)
            self.action_mask[copy] = flags if isinstance(flags, bool) else self._task.own_masks(flags)


class RenderedGymSimulator(GymSimulator, RenderedSimulator):
    def __init__(self, task: GymTask) -> None:
        super().__init__(task, 1, render_mode="rgb_array")
        self.frames_per_second = task.metadata.get("render_fps", 30)

    def picture(self) -> Array:
        return np.asarray(self._envs[0].render(), np.uint8)
