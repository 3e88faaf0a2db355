"""Any Gymnasium environment."""

from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from pydantic import BeforeValidator, Field

from rlx.core.errors import UsageError
from rlx.core.types import Array, Count, Positive
from rlx.envs.adapters import layers
from rlx.envs.adapters.checks import SpaceCheck, as_number, check_result, refuse_unencodable, trying
from rlx.envs.adapters.frame_stack import MASK, FrameStack
from rlx.envs.adapters.gym_model import is_toy_text, model_of
from rlx.envs.adapters.gym_source import NO_TIME_LIMIT, Source
from rlx.envs.adapters.maker import Maker
from rlx.envs.adapters.wrappers import Call
from rlx.envs.builtin import noisy_cartpole  # noqa: F401  (It registers itself.)
from rlx.envs.builtin.classic import BATCHED
from rlx.envs.infos import Numbers, numbers_in
from rlx.envs.mdp.model import Model
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import Outcome, RenderedSimulator, Simulator, Task
from rlx.envs.trial import run_trial
from rlx.envs.workers import USUAL_TIMEOUT, WorkerCount, Workers

MaskSource = Literal["info", "method", "observation", "none"]
Entries = Annotated[list[str | dict[str, Any]], BeforeValidator(lambda x: [x] if isinstance(x, str | dict) else x)]
FrameCount = Annotated[int, Field(ge=1, le=128)]


class GymTask(Task):
    mask_source: MaskSource
    workers: Workers

    def __init__(
        self,
        *,
        id: str,
        kwargs: dict[str, Any],
        num_envs: Count,
        time_limit: Count | None,
        rescale: bool,
        action_mask: MaskSource | Literal["auto"] = "auto",
        wrappers: Entries | None = None,
        frame_stack: FrameCount = 1,
        workers: WorkerCount = "auto",
        worker_timeout: Positive = USUAL_TIMEOUT,
    ) -> None:
        self.name = id
        self.num_envs = num_envs
        self.rescale = rescale
        self._settings: dict[str, Any] = {"id": id, "kwargs": kwargs, "time_limit": time_limit}
        self._settings |= {"action_mask": action_mask, "wrappers": wrappers, "frame_stack": frame_stack}
        # The wrappers come first, since their modules may register the id.
        self._wrappers, self._frames = [Call.of(entry) for entry in wrappers or ()], frame_stack
        self._source = Source(id)
        self._is_plain = not (self._source.factory or wrappers or frame_stack > 1)
        self.kwargs = dict(kwargs)
        registered_limit = None if self._source.factory else self.kwargs.pop("max_episode_steps", None)
        self._given_limit = time_limit or registered_limit
        self.workers = Workers(self, GymSimulator, workers, worker_timeout)
        self.maker = Maker(id, self._construct)
        # A stored run has `action_mask` decided. It opens whatever a new run would be refused for.
        self.maker.inspect(lambda env: self._examine(env, action_mask), may_refuse=action_mask == "auto")

    def _examine(self, env: Any, action_mask: MaskSource | Literal["auto"]) -> None:
        with trying(self.name, "declaring its spaces"):
            refuse_unencodable(self.name, env.observation_space)
            shares_frames = isinstance(env, FrameStack) and env.pads_with_zeros
            self.observations = ObservationFormat(env.observation_space, frame_stack=shares_frames)
            self.action_space = env.action_space
        if self._is_plain:
            limit = self._given_limit or gymnasium.spec(env.spec.id).max_episode_steps
            self.time_limit = None if limit == NO_TIME_LIMIT else limit
        else:
            self.time_limit = layers.time_limit_of(env)
        self.metadata, self._is_toy_text = env.metadata, self._is_plain and is_toy_text(env)
        layers.check_running_statistics(self.name, env, may_refuse=not self._is_plain)
        check = SpaceCheck(self.name, self.observations, self.action_space, for_table=False)

        with trying(self.name, "reset"):
            observation, info = check_result(self.name, "reset", env.reset(seed=0))
            check.packed_by_part(observation)
            sources = self._mask_sources(env, info or {})
            self.mask_source = next(iter(sources), "info") if action_mask == "auto" else action_mask
            self.has_action_masks = self.mask_source in sources
            if self.mask_source in ("method", "observation") and not self.has_action_masks:
                raise UsageError(f"env.action_mask={action_mask}, but {self.name} gives no mask in that way.")
            if self.has_action_masks:
                layers.check_mask_meets_actions(self.name, env, is_method=self.mask_source == "method")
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
            raise UsageError(f'{self.name} gives info["{MASK}"] from step, and must give it from reset too.')

    def _mask_sources(self, env: Any, info: dict[str, Any]) -> list[MaskSource]:
        space = self.observations.space
        offers: dict[MaskSource, bool] = {
            "info": MASK in info,
            "method": env.has_wrapper_attr("action_masks"),
            "observation": isinstance(space, spaces.Dict) and MASK in space.spaces,
        }
        return [source for source in offers if offers[source] and not self.is_continuous]

    def mask_of(self, env: Any, observation: Any, info: dict[str, Any] | None) -> Any:
        if not self.has_action_masks:
            return None
        if self.mask_source == "method":
            masks = env.get_wrapper_attr("action_masks")
            return masks() if callable(masks) else masks
        return (info or {}).get(MASK) if self.mask_source == "info" else self.mask_in(observation)

    def mask_in(self, observation: Any) -> Any:
        return observation[MASK] if self.mask_source == "observation" else None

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
        if self._is_plain and self.name in BATCHED and not self.kwargs and copies >= BATCHED[self.name].least_copies:
            return BATCHED[self.name](copies)
        if self.is_its_model and self.model:
            from rlx.envs.mdp.sampling import ModelSimulator  # It needs Numba, which is slow to import.

            return ModelSimulator(self.model, copies, has_action_masks=self.has_action_masks)
        if not (self._is_plain or evaluation) and self._remembers_episodes:
            layers.warn_once(
                f"{self.name}, or a wrapper of it, keeps something from one episode to the next. Evaluation and a "
                "saved policy start without that, and rlx resume will not be exact. Clear it in reset, if you can."
            )
        return self.workers.simulator(copies, evaluation=evaluation)

    def rendered_simulator(self) -> RenderedSimulator:
        if "rgb_array" not in self.metadata.get("render_modes", ()):
            raise UsageError(f"{self.name} has no rgb_array render mode, so there is no video.")
        return RenderedGymSimulator(self)

    def make(self, **kwargs: Any) -> gymnasium.Env[Any, Any]:
        """One copy. Where it can, rlx counts towards the time limit itself, so that evaluation can play on past it."""
        env = self.maker.bare(**kwargs)
        if not self._is_plain:  # Gymnasium's own spec could not make it again.
            spec = EnvSpec("rlx/Wrapped-v0", f"{__name__}:from_settings", kwargs=self._settings)
            setattr(env, "_cached_spec" if isinstance(env, gymnasium.Wrapper) else "spec", spec)
        return env

    def _construct(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        if self._is_plain:
            return self._source.make(self.kwargs, NO_TIME_LIMIT, render_mode)
        env = self._source.make(self.kwargs, self._given_limit, render_mode)
        if self._source.factory and self._given_limit:
            env = layers.with_time_limit(env, self._given_limit)
        for wrapper in self._wrappers:
            env = wrapper.wrap(env)
        layers.lift_time_limits(env)
        layers.keep_mask(env)
        with trying(self.name, "declaring its spaces"):
            return FrameStack(env, self._frames) if self._frames > 1 else env

    @cached_property
    def _remembers_episodes(self) -> bool:
        """A copy plays an episode otherwise the second time, and a new copy does not."""
        with suppress(Exception), closing(GymSimulator(self, 1)) as used:  # The run will meet any error itself.
            first, second = (run_trial(self, used).digest for _ in range(2))
            if first != second:
                with closing(GymSimulator(self, 1)) as new:
                    return run_trial(self, new).digest == first
        return False


def from_settings(**settings: Any) -> gymnasium.Env[Any, Any]:
    """The environment of a recording. Stored data sets name this function."""
    return GymTask(**settings, num_envs=1, rescale=False).make()


class GymSimulator(Simulator):
    def __init__(self, task: GymTask, copies: int, **kwargs: Any) -> None:
        self._task, self._envs = task, [task.maker(**kwargs) for _ in range(copies)]
        self._check = SpaceCheck(task.name, task.observations, task.action_space, for_table=task.is_tabulated)
        self.observation = np.zeros((copies, *task.observations.shape), task.observations.dtype)
        self._infos: list[Any] = [None] * copies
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
            self._infos[copy] = info
            self._observe(copy, observation, info, is_over, is_cut)
        if self._check.has_ranges:
            self._check.check_range(self.observation, active & ~terminated)
        return Outcome(rewards, terminated, truncated, terminal=terminated)

    def infos(self, copies: Sequence[int]) -> dict[int, Numbers]:
        return {copy: numbers_in(info) for copy in copies if (info := self._infos[copy])}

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
        pixels = np.asarray(self._envs[0].render())
        return (pixels * 255 if pixels.dtype.kind == "f" and pixels.max() <= 1 else pixels).astype(np.uint8)
