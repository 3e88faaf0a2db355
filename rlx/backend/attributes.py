"""Saves and restores what users keep in plain attributes of their own algorithms and modules."""

import inspect
import logging
import random
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from rlx.core.state import Stateful, restore

log = logging.getLogger(__name__)

_LIBRARIES = {"rlx", "torch", "numpy", "gymnasium", *sys.stdlib_module_names}
_SEQUENCES = {"list": list, "tuple": tuple, "deque": deque, "set": set}
_NOT_DATA = {"other": None}


def is_users(module_name: str | None) -> bool:
    return (module_name or "builtins").partition(".")[0] not in _LIBRARIES


def users_place() -> str:
    """Where the user's code that is running now stands, as words to follow a message."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "rlx.backend.traced_function":
        if is_users(frame.f_globals.get("__name__")):
            return f" ({Path(frame.f_code.co_filename).name}, line {frame.f_lineno})"
        frame = frame.f_back
    return ""


def own_attributes(owner: object) -> dict[str, Any]:
    """Those that no class of rlx's assigns, with the defaults that a user's class gives."""
    defaults, taken = _declared(cast(Any, type(owner)))
    return {name: getattr(owner, name) for name in (*defaults, *vars(owner)) if name not in taken}


@cache
def _declared(cls: type) -> tuple[list[str], set[str]]:
    defaults, taken = [], {*vars(nn.Module()), "saved"} if issubclass(cls, nn.Module) else {"saved"}
    for base in cls.__mro__:
        if is_users(base.__module__):
            defaults += [k for k, v in vars(base).items() if not k.startswith(("__", "_abc")) and _is_number(v)]
        elif base.__module__.startswith("rlx."):
            taken |= set(vars(base).get("__static_attributes__", ()))
    return defaults, taken


def _is_number(value: Any) -> bool:
    return value is None or isinstance(value, int | float | Tensor | np.ndarray)


def names_used(cls: type, *methods: str) -> set[str]:
    """The names in these methods of a user's class, and in those of its methods that they name."""
    names, waiting = set[str](), list(methods)
    while waiting:
        name = waiting.pop()
        for base in filter(lambda base: is_users(base.__module__), cls.__mro__):
            member = vars(base).get(name)
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            if code := getattr(inspect.unwrap(function) if callable(function) else None, "__code__", None):
                waiting += (found := _names_in(code)) - names
                names |= found
    return names


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return {*code.co_names, *(constant for constant in code.co_consts if isinstance(constant, str))}.union(*inner)


def encode_all(attributes: dict[str, Any], known: Iterable[object] = ()) -> dict[str, Any]:
    """By name, those that are data. The `known` objects are saved elsewhere."""
    seen = frozenset(map(id, known))
    encoded = {name: encode(value, seen) for name, value in attributes.items()}
    return {name: tree for name, tree in encoded.items() if tree is not _NOT_DATA}


def decode_all(owner: object, stored: dict[str, Any]) -> None:
    for name, tree in stored.items():
        current = getattr(owner, name, None)
        if (new := decode(current, tree)) is not current or not hasattr(owner, name):
            setattr(owner, name, new)


def encode(value: Any, seen: frozenset[int] = frozenset()) -> Any:
    """A tree of plain data and live arrays, which says what kind of thing each part was."""
    if isinstance(value, np.generic):
        return {"scalar": np.asarray(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if id(value) in seen or isinstance(value, nn.Parameter):
        return _NOT_DATA
    seen |= {id(value)}
    match value:
        case Tensor():
            return {"tensor": value.numpy(force=True)}
        case np.ndarray() if value.dtype != object:
            return {"array": value}
        case Stateful():
            return {"part": value.get_state()}
        case nn.Module() | torch.optim.Optimizer() | torch.optim.lr_scheduler.LRScheduler():
            return {"state_dict": encode(value.state_dict(), seen)}
        case np.random.Generator():
            return encode(value.bit_generator)
        case np.random.BitGenerator():
            return {"bits": encode(value.state)}
        case random.Random():
            return {"python_random": encode(value.getstate())}
        case np.random.RandomState() | torch.Generator():
            return {"generator": encode(value.get_state())}
        case dict():
            return {"dict": [[encode(key), encode(item, seen)] for key, item in value.items()]}
        case list() | tuple() | deque() | set():
            kind = next(name for name, cls in _SEQUENCES.items() if isinstance(value, cls))
            return {kind: [encode(item, seen) for item in value]}
    if is_users(type(value).__module__) and hasattr(value, "__dict__") and not isinstance(value, type):
        return {"object": {name: encode(item, seen) for name, item in vars(value).items()}}
    return _NOT_DATA


def decode(current: Any, tree: Any) -> Any:
    """The stored value, written into `current` where that can hold it."""
    if not isinstance(tree, dict):
        return tree
    ((kind, content),) = tree.items()
    if kind in ("scalar", "array", "tensor"):
        return _decode_array(current, kind, content if isinstance(content, np.ndarray) else content.read())
    if kind in _SEQUENCES:
        return _decode_sequence(current, kind, content)
    if kind == "dict":
        mapping = current if isinstance(current, dict) else {}
        items = {(key := decode(None, name)): decode(mapping.get(key), item) for name, item in content}
        mapping.clear()
        mapping.update(items)
        return mapping
    if current is None and kind != "other":
        log.warning("An object of your own was made after __init__, so it cannot be restored. Make it in __init__.")
    elif kind == "part":
        restore(current, content)
    elif kind == "object":
        decode_all(current, content)
    elif kind == "bits":
        getattr(current, "bit_generator", current).state = decode(None, content)
    elif kind != "other":
        setter = {"state_dict": "load_state_dict", "python_random": "setstate", "generator": "set_state"}[kind]
        getattr(current, setter)(decode(None, content))
    return current


def _decode_array(current: Any, kind: str, array: np.ndarray) -> Any:
    if kind == "scalar":
        return array[()]
    if kind == "array":
        if isinstance(current, np.ndarray) and (current.shape, current.dtype) == (array.shape, array.dtype):
            with suppress(ValueError):  # It may be read-only.
                current[...] = array
                return current
        return array.copy()
    tensor = torch.tensor(array, device=current.device if isinstance(current, Tensor) else None)
    if isinstance(current, Tensor) and (current.shape, current.dtype) == (tensor.shape, tensor.dtype):
        with suppress(RuntimeError):  # It may be an expanded view.
            current.detach().copy_(tensor)
            return current
    return tensor


def _decode_sequence(current: Any, kind: str, content: list[Any]) -> Any:
    cls = _SEQUENCES[kind]
    is_alike = isinstance(current, cls) and len(current) == len(content)
    items = list(map(decode, current if is_alike else [None] * len(content), content, strict=True))
    if kind == "tuple":
        is_same = is_alike and all(old is new or same(old, new) for old, new in zip(current, items, strict=True))
        return current if is_same else getattr(type(current), "_make", tuple)(items)
    if not isinstance(current, cls):
        return cls(items)
    current.clear()
    (current.update if kind == "set" else current.extend)(items)
    return current


def same(one: Any, other: Any) -> bool:
    """Whether two values hold the same data."""
    return _same_tree(encode(one), encode(other))


def _same_tree(one: Any, other: Any) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_same_tree(one[key], other[key]) for key in one)
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_same_tree, one, other, strict=True))
    if isinstance(one, np.ndarray):
        return one.shape == other.shape and one.tobytes() == other.tobytes()
    return one is other or one == other


class OwnAttributes(Stateful):
    """What a user's subclass keeps, apart from the attributes that are `declared` as saved."""

    def __init__(self, owner: object, declared: Sequence[str]) -> None:
        self._owner, self._declared = owner, declared

    def get_state(self) -> Any:
        if not is_users(type(self._owner).__module__):
            return {}
        own = {name: value for name, value in own_attributes(self._owner).items() if name not in self._declared}
        return encode_all(own, [self._owner, *(getattr(self._owner, name) for name in self._declared)])

    def set_state(self, stored: Any) -> None:
        decode_all(self._owner, stored)
