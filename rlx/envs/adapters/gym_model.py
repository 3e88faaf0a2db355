"""The model in a Gymnasium environment's `P` table."""

import dataclasses
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers

from rlx.core.errors import UsageError
from rlx.envs.mdp.model import UP_RIGHT_DOWN_LEFT, Grid, Model, Row, end_in

_HARMLESS_WRAPPERS = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit)
_LEFT_DOWN_RIGHT_UP = UP_RIGHT_DOWN_LEFT[::-1]


def model_of(env: gymnasium.Env[Any, Any]) -> Model | None:
    """None where there is no table, or where something acts outside it."""
    while isinstance(env, _HARMLESS_WRAPPERS):
        env = env.env
    core: Any = env
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, spaces.Discrete) and isinstance(actions, spaces.Discrete)):
        return None
    if isinstance(env, gymnasium.Wrapper) or not hasattr(env, "P") or getattr(core, "fickle_passenger", False):
        return None
    labels, action_labels = (range(int(space.start), int(space.start + space.n)) for space in (states, actions))

    def rows_of(state: int, action: int) -> list[Row]:
        try:
            outcomes = core.P[state][action]
        except LookupError:
            return []
        for probability, target, *_ in outcomes:
            if int(target) not in labels or probability < 0:
                fault = f"probability {probability}" if probability < 0 else f"unknown state {target}"
                raise UsageError(f"The environment's P[{state}][{action}] has the {fault}.")
        return [(p, reward, 0.0, int(target) - labels[0], terminal) for p, target, reward, terminal in outcomes]

    table = [[rows_of(state, action) for action in action_labels] for state in labels]
    table = [rows if any(rows) else [[end_in(state)]] * len(rows) for state, rows in enumerate(table)]
    opening = getattr(env, "initial_state_distrib", None)
    model = Model.of_table(
        table, None if opening is None else np.asarray(opening), labels, action_labels, _grid_of(env)
    )
    if callable(getattr(env, "action_mask", None)):
        return dataclasses.replace(
            model, action_mask=model.action_mask & np.array([core.action_mask(s) for s in labels], bool)
        )
    return model


def is_toy_text(env: gymnasium.Env[Any, Any]) -> bool:
    """Gymnasium's own tables are known to be what their `step` samples. A subclass may do anything."""
    return type(env.unwrapped).__module__.startswith("gymnasium.envs.toy_text.")


def _grid_of(env: Any) -> Grid | None:
    kinds = {kind.__name__ for kind in type(env).__mro__}
    if "FrozenLakeEnv" in kinds:
        return Grid(env.nrow, env.ncol, _LEFT_DOWN_RIGHT_UP)
    return Grid(env.shape[0], env.shape[1], UP_RIGHT_DOWN_LEFT) if "CliffWalkingEnv" in kinds else None
