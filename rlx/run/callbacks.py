"""Makes a run's callbacks, calls them, and saves what they keep."""

import copy
import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import numpy as np

from rlx.backend.attributes import decode_all, encode_all, same
from rlx.config.schema import ENDINGS, Config, arguments_of, as_typed
from rlx.config.validate import check_options
from rlx.core.component import Component
from rlx.core.errors import UsageError, describe
from rlx.core.global_random import GENERATORS, RandomState
from rlx.core.imports import import_named
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.run.callback import Callback, Event, Run

_METHODS = {event: f"on_{event}" for event in get_args(Event)}


class CallbackFailed(UsageError):
    """The algorithm's state is whole, so the run saves itself before it stops."""


class _Entry:
    """One callback. `key` is its entry in the config, and one that was passed from Python has none."""

    def __init__(self, callback: Any, name: str, key: str | None = None) -> None:
        self.callback, self.name, self.key = callback, name, key
        self.hooks = _hooks_of(callback, name)
        self._as_made = copy.deepcopy(self._data([])) if key else {}

    def _data(self, known: list[object]) -> dict[str, Any]:
        return encode_all(getattr(self.callback, "__dict__", {}), [self.callback, *known])

    def changed_data(self, known: list[object]) -> dict[str, Any]:
        """What the constructor set is left out, so that a mistake in it can be mended before a resume."""
        data, as_made = self._data(known), self._as_made
        return {name: tree for name, tree in data.items() if name not in as_made or not same(tree, as_made[name])}


class Callbacks(Stateful):
    """Those that the config names, and then those given. Making them finds every mistake in them that can be."""

    run: Run  # The loop sets it.

    def __init__(self, config: Config, given: Iterable[Any] = ()) -> None:
        if isinstance(given, str) or not isinstance(given, Iterable):
            given = [given]
        self._entries: list[_Entry] = []
        with RandomState(list(GENERATORS), config.seed):
            for number, entry in enumerate(config.callbacks):
                key = f"{as_typed(entry)} {config.callbacks[:number].count(entry)}"
                self._entries.append(_Entry(*_named(f"callbacks.{number}", entry), key))
            for number, callback in enumerate(given):
                self._entries.append(_Entry(*_given(f"callbacks.{number}", callback)))
        self._terms = as_typed(config.model_dump(include={*ENDINGS, "callbacks"}))

    def listens_to(self, event: Event) -> bool:
        return any(event in entry.hooks for entry in self._entries)

    def stopping(self) -> Array | None:
        """Which seeds have been told to stop, if any. A run takes a step first, to have something to evaluate."""
        stops = self.run.stops
        return np.array([stop is not None for stop in stops]) if any(stops) and self.run.step else None

    def call(self, event: Event, metrics: Mapping[str, Array]) -> None:
        """One that raises keeps the event from no other."""
        run, failures = self.run, []
        run.event, run.metrics = event, dict(metrics)
        for entry in (entry for entry in self._entries if event in entry.hooks):
            try:
                with RandomState(list(GENERATORS), run.step):  # Its draws must not disturb training.
                    entry.hooks[event](run)
            except (Exception, SystemExit) as error:
                failures.append((entry, error))
        for entry, cause in failures:
            text = str(cause).removesuffix(".") if isinstance(cause, UsageError) else describe(cause)
            leaving_out = "with callbacks=[…] to leave it out" if entry.key else "without it"
            raise CallbackFailed(
                f"The callback {entry.name} failed in on_{event}, at step {run.step:,}: {text}. "
                f"The run is saved; mend the callback and resume {run.path}, or resume {leaving_out}."
            ) from cause

    def get_state(self) -> Any:
        known: list[object] = [self.run.algorithm]
        data = {entry.key: entry.changed_data(known) for entry in self._entries if entry.key}
        return {"data": data, "stops": self.run.stops if any(self.run.stops) else None, "terms": self._terms}

    def set_state(self, stored: Any) -> None:
        for entry in self._entries:
            decode_all(entry.callback, stored.get("data", {}).get(entry.key, {}))
        if stops := stored.get("stops"):
            # A new budget, or other callbacks, let the seeds go on that ended along with the run.
            goes_on = self.run.active & (stored["terms"] != self._terms)
            self.run.stops = [None if is_free else stop for stop, is_free in zip(stops, goes_on, strict=True)]


def _named(key: str, entry: str | Mapping[str, Any]) -> tuple[Any, str]:
    arguments = {"_target_": entry} if isinstance(entry, str) else dict(entry)
    if not isinstance(name := arguments.pop("_target_", None), str):
        raise UsageError(f"{key} names no callback. Write it as {{_target_:module:Name,…}}.")
    try:
        target = import_named(key, name)
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{key}={name} cannot be imported: {describe(error)}. Mend its module.") from error
    return _made(key, name, target, arguments), name


def _given(key: str, callback: Any) -> tuple[Any, str]:
    if isinstance(callback, str | Mapping):
        return _named(key, callback)
    name = getattr(callback, "__name__", type(callback).__name__)
    return _made(key, name, callback, {}), name


def _made(key: str, name: str, target: Any, arguments: dict[str, Any]) -> Any:
    if not isinstance(target, type):
        if arguments and callable(target):
            _check_call(name, target, arguments)
            return partial(target, **arguments)
        return target
    checked = check_options(arguments_of(target, ()), arguments, f"{key}.")
    try:
        return Component(key, name, target, checked)()
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"The callback {name} cannot start: {describe(error)}. Mend it, or leave it out.") from error


def _hooks_of(callback: Any, name: str) -> dict[Event, Callable[[Run], Any]]:
    methods = ", ".join(_METHODS.values())
    for stray in dir(callback):
        if stray.startswith("on_") and stray not in _METHODS.values() and callable(getattr(callback, stray)):
            raise UsageError(f"Nothing calls {name}.{stray}. A callback's methods are {methods}.")
    hooks = {
        event: hook
        for event, method in _METHODS.items()
        if (hook := getattr(callback, method, None))
        and getattr(hook, "__func__", None) is not getattr(Callback, method)
    }
    if not hooks and not callable(callback):
        raise UsageError(f"{name} is no callback. Give it any of the methods {methods}, or pass a function.")
    hooks = hooks or dict.fromkeys(_METHODS, callback)
    for event, hook in hooks.items():
        _check_call(name if hook is callback else f"{name}.{_METHODS[event]}", hook, {})
    return hooks


def _check_call(name: str, function: Callable[..., Any], arguments: dict[str, Any]) -> None:
    try:
        with suppress(ValueError):  # A built-in may have no signature.
            inspect.signature(function).bind(None, **arguments)
    except TypeError as error:
        others = f", and then {', '.join(arguments)}" * bool(arguments)
        raise UsageError(f"The callback {name} must take one argument, the run{others}: {error}.") from error
