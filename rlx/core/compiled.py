"""Numba, as rlx's step-by-step loops use it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit
from numba.core.dispatcher import Dispatcher

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}


def jit[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Numba's `njit`, without the GIL, and with a cache if there is a folder that can be written."""
    try:
        return njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:
        return njit(nogil=True, **options)(function)


def compiled[Function: Callable[..., Any]](function: Function, *, inline: bool = True) -> Function:
    """Compile a function that allocates nothing, and so needs none of Numba's costly reference counting."""
    dispatcher = jit(function, **_OPTIONS, forceinline=inline)
    if not _is_cached(dispatcher):
        return dispatcher
    # Numba's cache watches a function's own file alone, and would keep old code for what it calls from others.
    stamps = {_cache_file(item)._source_stamp for item in function.__globals__.values() if _is_imported(item, function)}
    _cache_file(dispatcher)._source_stamp = (_cache_file(dispatcher)._source_stamp, *sorted(stamps, key=repr))
    return dispatcher


def compiled_apart[Function: Callable[..., Any]](function: Function) -> Function:
    """For a long function with many callers, where copying it into each would only slow the compiler."""
    return compiled(function, inline=False)


def _is_imported(item: Any, user: Callable[..., Any]) -> bool:
    return isinstance(item, Dispatcher) and _is_cached(item) and item.py_func.__globals__ is not user.__globals__


def _is_cached(dispatcher: Any) -> bool:
    return hasattr(dispatcher._cache, "_cache_file")


def _cache_file(dispatcher: Any) -> Any:
    return dispatcher._cache._cache_file


@compiled
def uniform(owner: Any) -> float:
    """The next number in [0, 1) of the SplitMix64 stream in a record's `random` field (Steele et al., 2014)."""
    owner.random += np.uint64(0x9E3779B97F4A7C15)
    bits = owner.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@compiled
def normal(owner: Any) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(owner))) * math.cos(2 * math.pi * uniform(owner))
