"""Holds a user's environment to its API and to the spaces that it declares. Each failure is one line.

A check that passes costs a comparison. The cause is looked for only once something is wrong.
"""

import textwrap
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError, describe
from rlx.core.types import Array
from rlx.envs.actions import ActionFormat
from rlx.envs.observations import Leaf, ObservationFormat, Part

_RESULTS = {"reset": ("observation", "info"), "step": ("observation", "reward", "terminated", "truncated", "info")}


@contextmanager
def trying(name: str, method: str) -> Iterator[None]:
    """For the trial that an environment is given before a run starts."""
    try:
        yield
    except UsageError, MemoryError:
        raise
    except Exception as error:
        is_old = method == "reset" and isinstance(error, TypeError) and "keyword argument" in str(error)
        advice = " It must take seed= and options=, which the old Gym API did not." * is_old
        raise UsageError(f"{name} failed in {method}: {describe(error)}.{advice or _blame(error)}") from error


def _blame(error: Exception) -> str:
    """A sentence about the wrapper that raised, if one did."""
    callers = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
    innermost = next((caller for caller in reversed(callers) if isinstance(caller, gymnasium.Env)), None)
    if not isinstance(innermost, gymnasium.Wrapper):
        return ""
    return f" Mend the wrapper {type(innermost).__name__}, or check that it suits what it wraps."


def check_result(name: str, method: str, result: Any) -> Any:
    """What `reset` or `step` returned."""
    wanted = _RESULTS[method]
    if not (isinstance(result, tuple | list) and len(result) == len(wanted) and isinstance(result[-1], dict | None)):
        found = f"{len(result)} values" if isinstance(result, tuple) else _shown(result)
        raise UsageError(
            f"{name} returned {found} from {method}, where it must return ({', '.join(wanted)}), with info a dict. "
            "The old Gym API is not supported."
        )
    return result


def refuse_unencodable(name: str, space: spaces.Space[Any]) -> None:
    if not (found := next(_unencodable(space, "observation"), None)):
        return
    fix = "Add a wrapper to env.wrappers that gives Box, Discrete, MultiDiscrete or MultiBinary parts in its place."
    if isinstance(space, spaces.Dict):
        kept = [str(key) for key, part in space.items() if not any(_unencodable(part, ""))]
        entry = f"{{_target_:gymnasium.wrappers:FilterObservation,filter_keys:[{','.join(kept)}]}}"
        fix = f"To leave it out, add 'env.wrappers=[{entry}]'." if kept else fix
    raise UsageError(f"{name} has {found}, which a network cannot take as numbers. {fix}")


def _unencodable(space: spaces.Space[Any], path: str) -> Iterator[str]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _unencodable(part, f"{path}.{key}")
    elif not isinstance(space, Leaf):
        yield f"{path} of type {type(space).__name__}, with no fixed size"


def as_number(name: str, what: str, value: Any) -> float:
    """A reward or a flag. An array that holds one number is that number."""
    if type(value) is float:
        return value
    with suppress(TypeError, ValueError):
        return float(np.asarray(value).item())
    raise UsageError(f"{name} gave {_shown(value)} as {what}, which must be a single number.")


class SpaceCheck:
    """For what one agent is shown. A table needs every whole number within its bounds, and a network only classes."""

    def __init__(self, name: str, form: ObservationFormat, actions: spaces.Space[Any], *, for_table: bool) -> None:
        self._name, self._form, self._holds_bytes = name, form, form.dtype == np.uint8
        self._packed_images = [] if form.is_image else form.images  # Packing would hide what is wrong with them.
        self._action_space = actions
        self._counted = [part for part in form.parts if part.is_categorical or (for_table and part.is_counted)]
        self.has_ranges = bool(self._counted)
        if self.has_ranges:
            owners = [part for part in form.parts for _ in range(part.size)]
            self._columns = np.flatnonzero([any(owner is part for part in self._counted) for owner in owners])
            self._owners = [owners[column] for column in self._columns]
            self._low, self._high = np.concatenate([part.bounds for part in self._counted], axis=1, dtype=np.float32)

    def packed(self, observation: Any) -> Array:
        try:
            packed = self._form.pack(observation)
            is_sound = not self._packed_images or all(_fits(part, part.of(observation)) for part in self._packed_images)
            if is_sound and packed.shape == self._form.shape and (packed.itemsize == 1 or not self._holds_bytes):
                return packed
        except AttributeError, TypeError, ValueError, LookupError:
            pass
        return self.packed_by_part(observation)

    def packed_by_part(self, observation: Any) -> Array:
        """Slower, and sure to find any fault in the observation's form."""
        return np.concatenate([self._values_of(part, observation) for part in self._form.parts]).reshape(
            self._form.shape
        )

    def _values_of(self, part: Part, observation: Any) -> Array:
        try:
            values = np.asarray(given := part.of(observation), float)
        except TypeError, ValueError, LookupError:
            raise self._outside(f"{_shown(observation)} as its observation", self._form.space) from None
        is_image = self._form.is_image or part.is_image
        holds_bytes = self._holds_bytes or (is_image and part.space.dtype == np.uint8)
        is_turned = is_image and values.squeeze().shape != tuple(n for n in part.shape if n != 1)
        if given is None or values.size != part.size or is_turned:
            raise self._outside(f"{_shown(given)} as {part.name}", part.space)
        if holds_bytes and not (values.min() >= 0 and values.max() <= 255):
            raise self._outside(f"numbers from {values.min():g} to {values.max():g} as {part.name}", part.space)
        if holds_bytes and 0 < values.max() <= 1 and (values % 1).any():
            raise self._outside(f"fractions, which bytes cannot hold, as {part.name}", part.space)
        return values.ravel()

    def check_range(self, rows: Array, in_use: Array) -> None:
        """An observation that ends an episode is not in use, and may lie anywhere."""
        if self.has_ranges:
            values = rows.take(self._columns, axis=1)
            strays = np.minimum(np.maximum(np.rint(values), self._low), self._high) != values
            if np.count_nonzero(strays) and len(found := np.argwhere(strays & in_use[:, None])):
                (row, column), part = found[0], self._owners[found[0][1]]
                raise self._outside(f"{values[row, column]:g} as {part.name}", part.space)

    @cached_property
    def _actions(self) -> ActionFormat:
        return ActionFormat(self._action_space)

    def mask(self, given: Any, *, may_be_empty: bool) -> Array | bool:
        """With no mask, or an empty one where that is allowed, every action is legal."""
        if given is None:
            return True
        form = self._actions
        try:
            mask = form.flat_mask(given)
            flags = set(mask.tolist())
        except TypeError, ValueError, LookupError:
            raise self._malformed_mask(given) from None
        if may_be_empty and not mask.any():
            return True
        if mask.size != sum(form.counts) or not flags <= {0, 1}:
            raise self._malformed_mask(given)
        if flags == {0} or (form.choices > 1 and not np.logical_or.reduceat(mask, form.offsets).all()):
            if may_be_empty:
                return True
            part = " for one of its parts" * (form.choices > 1)
            raise UsageError(
                f"{self._name} gave an action mask with no legal action{part}, in an episode that goes on."
            )
        return mask

    def _malformed_mask(self, given: Any) -> UsageError:
        form = self._actions
        wanted = f"its {sum(form.counts) or 'discrete'} actions"
        if form.choices > 1:
            wanted = f"the values of each part of its action, end to end: {sum(form.counts)} in all"
        return UsageError(
            f"{self._name} gave {_shown(given)} as its action mask, which must have a 0 or a 1 for each of {wanted}."
        )

    def _outside(self, what: str, space: spaces.Space[Any]) -> UsageError:
        return UsageError(
            f"{self._name} gave {what}, which its space {' '.join(str(space).split())} does not hold. "
            "Correct the one or the other, in the environment or in the wrapper that changes it."
        )


def _fits(part: Part, image: Array) -> bool:
    return image.shape == part.shape and (image.itemsize == 1 or part.space.dtype != np.uint8)


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of shape {value.shape}" + f", {value.tolist()}," * (value.size <= 8)
    return textwrap.shorten(repr(value), 80, placeholder=" …")
