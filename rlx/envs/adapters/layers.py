"""Looks through an environment's wrappers for what rlx must know of: time limits, masks and lasting state."""

import logging
from collections.abc import Iterator
from functools import cache
from itertools import pairwise, takewhile
from typing import Any

import gymnasium
from gymnasium import spaces, wrappers

from rlx.core.errors import UsageError
from rlx.envs.adapters.frame_stack import MASK

log = logging.getLogger(__name__)

# A wrapper with one of these as its `step` takes one step inside, and does not look at `truncated`.
_PLAIN_STEPS = {
    kind.step
    for kind in (
        *(gymnasium.Wrapper, gymnasium.ObservationWrapper, gymnasium.ActionWrapper, gymnasium.RewardWrapper),
        *(wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit, wrappers.FrameStackObservation),
    )
}
_REPLACEMENTS: dict[Any, str] = {
    wrappers.NormalizeObservation: "algo.normalise_observations=true or env.rescale=true",
    wrappers.NormalizeReward: "algo.normalise_returns=true or reward.scale",
}


def layers_of(env: Any) -> Iterator[Any]:
    """From the outermost wrapper to the environment itself."""
    yield env
    while isinstance(env, gymnasium.Wrapper):
        yield (env := env.env)


def _time_limits(layers: Iterator[Any]) -> list[Any]:
    return [layer for layer in layers if isinstance(layer, wrappers.TimeLimit)]


def with_time_limit(env: gymnasium.Env[Any, Any], steps: int) -> gymnasium.Env[Any, Any]:
    """In place of any that it has."""
    for limit in (limits := _time_limits(layers_of(env))):
        limit._max_episode_steps = steps
    return env if limits else wrappers.TimeLimit(env, steps)


def time_limit_of(env: gymnasium.Env[Any, Any]) -> int | None:
    return min((limit._max_episode_steps for limit in _time_limits(layers_of(env))), default=None)


def lift_time_limits(env: gymnasium.Env[Any, Any]) -> None:
    """Leaves the counting to rlx, but not under a wrapper that may repeat actions or act on a truncation."""
    for limit in _time_limits(takewhile(lambda layer: type(layer).step in _PLAIN_STEPS, layers_of(env))):
        limit.__class__ = _LiftedTimeLimit


class _LiftedTimeLimit(wrappers.TimeLimit[Any, Any]):
    """It still counts, and has its limit, for any wrapper that reads them."""

    _elapsed_steps: Any

    def step(self, action: Any) -> Any:
        self._elapsed_steps += 1
        return self.env.step(action)


def keep_mask(env: gymnasium.Env[Any, Any]) -> None:
    """Where a wrapper drops or flattens the mask in an observation, it goes on in `info`."""
    if not _has_mask(env):
        for outer, inner in pairwise(layers_of(env)):
            if _has_mask(inner):
                outer.env = _MaskInInfo(inner)
                return


def _has_mask(env: gymnasium.Env[Any, Any]) -> bool:
    return isinstance(space := getattr(env, "observation_space", None), spaces.Dict) and MASK in space.spaces


class _MaskInInfo(gymnasium.Wrapper[Any, Any, Any, Any]):
    def reset(self, **options: Any) -> Any:
        return self._moved(*self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._moved(*self.env.step(action))

    def _moved(self, observation: Any, *others: Any) -> Any:
        *flags, info = others
        return observation, *flags, (info or {}) | ({} if observation is None else {MASK: observation[MASK]})


def check_mask_meets_actions(name: str, env: gymnasium.Env[Any, Any], *, is_method: bool) -> None:
    """A wrapper that renumbers actions must give a mask of its own."""
    for layer in layers_of(env):
        gives_own = hasattr(layer, "action_masks") if is_method else type(layer).step not in _PLAIN_STEPS
        if gives_own:
            return
        if isinstance(layer, gymnasium.ActionWrapper):
            warn_once(
                f"{type(layer).__name__} changes the actions of {name}, but not its action mask. If it renumbers "
                "them, give it an action_masks() method and set env.action_mask=method."
            )


def check_running_statistics(name: str, env: gymnasium.Env[Any, Any], *, may_refuse: bool) -> None:
    for layer in layers_of(env):
        for kind, replacement in _REPLACEMENTS.items():
            if isinstance(layer, kind) and layer.update_running_mean:
                message = (
                    f"{kind.__name__}, around {name}, keeps statistics in each copy, which evaluation, rlx resume "
                    f"and a saved policy would not have. Leave it out, and use {replacement}."
                )
                if may_refuse:
                    raise UsageError(message)
                warn_once(message)


@cache
def warn_once(message: str) -> None:
    """A sweep builds the task for each of its jobs."""
    log.warning(message)
