"""Sets a policy in another environment than the one that it was trained on."""

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gymnasium import spaces

from rlx.algorithms.base import PlaysMatches
from rlx.config.schema import as_typed, flatten
from rlx.config.validate import check_component
from rlx.core.errors import UsageError
from rlx.core.imports import importing_from
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import Task
from rlx.envs.team import TeamTask
from rlx.run.policy import Policy, build_policy
from rlx.run.storage.folder import safe_name
from rlx.run.storage.policies import StoredPolicy

# What a run found out about its environment, the key that names the environment, and the value that looks again.
_FOUND = (("action_mask", "id", "auto"), ("checksum", "file", None))
_LONGEST_LABEL = 60


def on_changed_env(policy: Policy, stored: StoredPolicy, changes: Mapping[str, Any]) -> Policy:
    """The policy stays the same function: it scales observations and actions by the bounds that it was trained on."""
    parts, changes = policy.parts, flatten(dict(changes))
    typed = [f"{key}={as_typed(value)}" for key, value in sorted(changes.items())]
    config = parts.config.model_copy(update={"env": _changed(parts.config.env, changes)})
    with importing_from(policy.working_directory):
        task: Task = check_component(config, "env", Task)()
    if misfit := misfit_between(policy.task, task):
        raise UsageError(
            f"The policy cannot play with {' '.join(f'env.{line}' for line in typed)}: {misfit}. "
            "Leave that change out, or train on it."
        )
    if isinstance(parts.algorithm, PlaysMatches):  # Its search follows the game's rules.
        parts = build_policy(config, policy.working_directory, stored, config.device).parts
    else:
        task.is_tabulated, task.is_factored = policy.task.is_tabulated, policy.task.is_factored
        task.cores = policy.task.cores
        parts = replace(parts, config=config, evaluator=replace(parts.evaluator, task=task))
    return replace(policy, parts=parts, variant=f"_{_label(','.join(typed))}")


def _changed(env: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    env = copy.deepcopy(env)
    env |= {key: undecided for key, source, undecided in _FOUND if key in env and source in changes}
    for key, value in changes.items():
        *path, last = key.split(".")
        holder: Any = env
        try:
            for name in path:
                holder = holder[int(name)] if isinstance(holder, list) else holder.setdefault(name, {})
            holder[int(last) if isinstance(holder, list) else last] = value
        except (AttributeError, IndexError, TypeError, ValueError) as error:
            raise UsageError(f"env.{key} does not fit the run's env.{path[0]}={as_typed(env[path[0]])}.") from error
    return env


def misfit_between(old: Task, new: Task) -> str | None:
    if list(old.agent_names) != list(new.agent_names):
        return f"its agents are {list(old.agent_names)}, and these are {list(new.agent_names)}"
    if old.rescale != new.rescale:
        return "env.rescale is a part of its network"
    for seen, given in zip(_formats(old), _formats(new), strict=True):
        if _layout(seen, old.is_tabulated) != _layout(given, old.is_tabulated):
            return f"it observes {_shown(seen.space)}, and this gives {_shown(given.space)}"
    if old.action_space != new.action_space:
        return f"it acts in {_shown(old.action_space)}, and this takes {_shown(new.action_space)}"
    return None


def _formats(task: Task) -> list[ObservationFormat]:
    return [agent.observations for agent in task.layout.agents] if isinstance(task, TeamTask) else [task.observations]


def _layout(observations: ObservationFormat, is_tabulated: bool) -> list[Any]:
    """A Box may have other bounds, unless they count the rows of a table."""
    layout: list[Any] = [observations.shape, observations.dtype]
    for part in observations.parts:
        is_free = isinstance(part.space, spaces.Box) and not (is_tabulated and part.is_counted)
        layout.append((part.path, part.shape, None if is_free else part.space))
    return layout


def _shown(space: spaces.Space[Any]) -> str:
    text = " ".join(str(space).split())
    return f"Box{space.shape}" if isinstance(space, spaces.Box) and len(text) > _LONGEST_LABEL else text


def _label(text: str) -> str:
    """For a file's name. Different changes never share one."""
    if (name := safe_name(text)[:_LONGEST_LABEL]) == text:
        return name
    return f"{name}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
