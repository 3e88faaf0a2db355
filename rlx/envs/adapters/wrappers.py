"""`env.wrappers`: finds each one, and applies it."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from rlx.core.errors import UsageError, describe, did_you_mean
from rlx.core.imports import import_named

_KEY = "env.wrappers"


@dataclass(frozen=True)
class Call:
    """A mapping with `_target_`, as Hydra reads one. Its arguments may be such mappings too."""

    name: str
    target: Callable[..., Any]
    arguments: dict[str, Any]
    is_partial: bool

    @classmethod
    def of(cls, entry: str | dict[str, Any]) -> Call:
        arguments: dict[str, Any] = {"_target_": entry} if isinstance(entry, str) else dict(entry)
        name, is_partial = arguments.pop("_target_", None), arguments.pop("_partial_", False)
        if not isinstance(name, str):
            raise UsageError(
                f"{_KEY} has no _target_ in {entry}. Write module:Name, or {{_target_:module:Name,key:value}}."
            )
        return cls(name, _target_named(name), _found(arguments), is_partial)

    def __call__(self, *first: Any) -> Any:
        arguments = {key: _as_annotated(_made(value), self.target, key) for key, value in self.arguments.items()}
        return partial(self.target, **arguments) if self.is_partial and not first else self.target(*first, **arguments)

    def wrap(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        try:
            wrapped = self(env)
        except Exception as error:
            advice = "Mend it, or change its arguments or its place in the list."
            if isinstance(error, TypeError) and "argument" in str(error):
                advice = f"Give its arguments as '{_KEY}=[{{_target_:{self.name},key:value}}]'."
            raise UsageError(f"The wrapper {self.name} in {_KEY} failed: {describe(error)}. {advice}") from error
        if not isinstance(wrapped, gymnasium.Env):
            raise UsageError(
                f"The wrapper {self.name} in {_KEY} returned a {type(wrapped).__name__}. It must return an Env."
            )
        return wrapped


def _target_named(name: str) -> Callable[..., Any]:
    try:
        target = import_named(_KEY, name)
    except UsageError as error:
        # A misspelt name in a module that exists, or one of Gymnasium's without its module.
        module, _, own = name.replace(":", ".").rpartition(".")
        with suppress(UsageError):
            members = dir(import_named(_KEY, module := module or "gymnasium.wrappers"))
            if own in members:
                hint = f"Did you mean {module}:{own}?"
            else:
                hint = f"{module} has no {own}. {did_you_mean(own, (key for key in members if key[0] != '_'))}"
            error.args = (f"{_KEY} names {name}, which does not exist. {hint}",)
        raise
    except Exception as error:
        raise UsageError(f"{_KEY} names {name}, whose module fails as it is imported: {describe(error)}.") from error
    if not callable(target):
        raise UsageError(f"{_KEY} names {name}, which is neither a class nor a function. Write module:Name.")
    return target


def _found(value: Any) -> Any:
    if isinstance(value, dict):
        return Call.of(value) if "_target_" in value else {key: _found(item) for key, item in value.items()}
    return list(map(_found, value)) if isinstance(value, list) else value


def _made(value: Any) -> Any:
    """New objects for each copy."""
    if isinstance(value, dict):
        return {key: _made(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_made, value))
    return value() if isinstance(value, Call) else value


def _as_annotated(value: Any, target: Callable[..., Any], key: str) -> Any:
    """YAML has only lists, and wrappers such as ResizeObservation insist on a tuple or an array."""
    if isinstance(value, list):
        with suppress(KeyError, ValueError, NameError):
            annotation = str(inspect.signature(target).parameters[key].annotation).lower()
            if "list" not in annotation and "sequence" not in annotation:
                return tuple(value) if "tuple" in annotation else np.array(value) if "ndarray" in annotation else value
    return value
