"""From what a user passes to a `Policy`, to the rows that an algorithm acts on."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.adapters.checks import SpaceCheck
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import Task
from rlx.envs.team import TeamTask

_MOST_ROWS = 512


def packed_inputs(task: Task, observation: Any, action_mask: Any) -> tuple[Array, Array | None, bool]:
    """The observations and masks as rows, and whether they came as a batch."""
    form = task.observations
    try:
        leaves = [np.asarray(part.of(observation), np.float32) for part in form.parts]
    except TypeError, ValueError, LookupError:
        raise _misfit(form, f"this {type(observation).__name__}") from None
    count = len(leaves[0]) if leaves[0].ndim else 0
    is_batch = count > 0 and all(x.shape == (count, *part.shape) for x, part in zip(leaves, form.parts, strict=True))
    for leaf, part in zip(leaves, form.parts, strict=True):
        if not is_batch and leaf.squeeze().shape != tuple(size for size in part.shape if size != 1):
            raise _misfit(form, f"shape {leaf.shape}" + f" for {part.name}" * bool(part.path))
        if not np.isfinite(leaf).all():
            raise UsageError(f"The policy was given a number that is not finite, in {part.name}.")
        if part.is_image and part.space.dtype == np.uint8 and 0 < leaf.max() <= 1 and (leaf % 1).any():
            raise UsageError(f"The policy takes bytes as {part.name}, and was given fractions. It scales them itself.")
    count = count if is_batch else 1
    packed = np.hstack([leaf.reshape(count, -1) for leaf in leaves]).astype(form.dtype).reshape(count, *form.shape)

    if action_mask is None and task.mask_parts:
        masks = list(np.concatenate([leaves[number].reshape(count, -1) for number in task.mask_parts], axis=1))
    else:
        masks = [] if action_mask is None else list(action_mask) if is_batch else [action_mask]
    if bool(masks) != task.has_action_masks:
        advice = "Pass its action_mask too." if task.has_action_masks else "Leave the mask out."
        raise UsageError(f"{task.name} has {'' if task.has_action_masks else 'no '}action masks. {advice}")
    if not masks:
        return packed, None, is_batch
    if len(masks) != count or np.isscalar(masks[0]):
        raise UsageError(f"The policy was given {count} observation(s), and needs an action mask for each.")
    check = SpaceCheck("The caller", form, task.action_space, for_table=False)
    flags = np.ones((count, sum(task.action_format.counts)), bool)
    for row, mask in zip(flags, masks, strict=True):
        row[:] = check.mask(mask, may_be_empty=False)
    return packed, task.own_masks(flags), is_batch


def _misfit(form: ObservationFormat, found: str) -> UsageError:
    return UsageError(f"The policy takes one observation from {form.space}, or a batch of them, not {found}.")


def team_inputs(team: TeamTask, observations: Any, masks: dict[Any, Any]) -> tuple[Array, Array | None]:
    layout, keys = team.layout, [agent.key for agent in team.layout.agents]
    if not isinstance(observations, dict) or not observations.keys() <= set(keys):
        raise UsageError(f"The policy takes a dict of observations by agent, from among {keys}.")
    row, action_mask = np.empty((1, len(layout.blank)), np.float32), np.empty((1, layout.choices), bool)
    layout.write(row[0], action_mask[0], observations, {key: {"action_mask": mask} for key, mask in masks.items()})
    row[0, layout.acting] = [key in observations for key in keys]
    return row, action_mask if team.has_action_masks else None


def state_rows(state: Any, shape: tuple[int, ...]) -> Array:
    given = np.zeros(shape, np.float32) if state is None else np.asarray(state)
    if given.shape != shape or given.dtype.kind != "f":
        raise UsageError(f"The state must be None, or floats shaped {shape} as the last call gave, not {given.shape}.")
    return np.atleast_2d(given).astype(np.float32)


def in_even_batches(act: Callable[..., Any], packed: Array, masks: Array | None, states: Array) -> tuple[Array, Array]:
    """The actions and the next states. Each size of batch is traced anew, so the sizes are a few powers of two."""
    count, results = len(packed), []
    size = min(1 << (count - 1).bit_length(), _MOST_ROWS)
    for start in range(0, count, size):
        rows = np.arange(start, start + size).clip(max=count - 1)
        state = states[rows]
        action, _ = act(packed[rows], masks if masks is None else masks[rows], **{"state": state} if state.size else {})
        results.append((action, state))
    actions, states = (np.concatenate(parts)[:count] for parts in zip(*results, strict=True))
    return actions, states
