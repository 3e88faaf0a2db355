"""Finds the Python state that a function depends on, so that its trace is used only while that state stands.

A profile hook sees each piece of code that runs. Whatever can be reached from the roots, or from that code's
globals, by the names in that code is noted before the code starts.
"""

import gc
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from itertools import islice
from operator import call
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from rlx.backend.attributes import is_users, users_place
from rlx.backend.tape import READS_A_VALUE
from rlx.core.global_random import noting_draws

_MOST_ITEMS = 10_000  # In one container or array. Comparing more on every call would cost what tracing saves.
_ATOMS = (type(None), bool, int, float, complex, str, bytes, np.generic)
_CONTAINERS = (list, dict, set, deque)
_MODULE_PARTS = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
_REFLECTION = {"getattr", "setattr", "vars", "__dict__", "globals"}
_IMPURE_BUILTINS = {"print", "input", "open", "breakpoint", "id"}
_PURE_LIBRARIES = {
    *("builtins", "math", "cmath", "operator", "functools", "itertools", "collections", "contextlib", "copy"),
    *("typing", "abc", "dataclasses", "enum", "numbers", "bisect", "warnings", "py_warnings", "weakref", "re"),
    *("importlib", "frozen_importlib", "frozen_importlib_external", "fractions", "statistics", "inspect"),
}
_READS = {"numpy", "tolist", "__array__", "__repr__", "__format__", "__dlpack__"}
_MISSING = object()


class Guards:
    """What was read, and the values that it had."""

    def __init__(self) -> None:
        self._labels: list[str] = []
        self._readers: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._container_labels: list[str] = []
        self._containers: list[Any] = []
        self._copies: list[Any] = []

    def add(self, label: str, read: Callable[[], Any]) -> None:
        self._labels.append(label)
        self._readers.append(read)
        self._values.append(read())

    def add_container(self, label: str, container: Any) -> None:
        """These are most of the guards, and all are compared in one call."""
        self._container_labels.append(label)
        self._containers.append(container)
        self._copies.append(container.copy())

    def hold(self) -> bool:
        try:
            return self._containers == self._copies and list(map(call, self._readers)) == self._values
        except RuntimeError, ValueError:  # One array has taken another's place.
            return False

    def changed(self) -> str | None:
        """The name of something that is not as it was."""
        now, before = [*self._containers, *map(call, self._readers)], self._copies + self._values
        for label, new, old in zip(self._container_labels + self._labels, now, before, strict=True):
            if isinstance(new, set) and old == set() and new:
                return f"{label}.{next(iter(new))}"
            if isinstance(new, dict) and new is not old and isinstance(old, dict):
                for key in new.keys() | old.keys():
                    if not _is_same(new.get(key, _MISSING), old.get(key, _MISSING)):
                        return f"{label}.{key}"
            elif not _is_same(new, old):
                return label
        return None


def _is_same(new: Any, old: Any) -> bool:
    if new is old or type(new) is not type(old):
        return new is old
    if isinstance(new, list | tuple | deque):
        return len(new) == len(old) and all(map(_is_same, new, old, strict=True))
    return isinstance(new, (*_ATOMS, set, range, slice)) and bool(new == old)


class Watch(TorchFunctionMode):
    """Code that runs inside `with watch.running():` leaves `guards`, or an `obstacle` to tracing it."""

    def __init__(self, roots: Sequence[object]) -> None:
        super().__init__()
        self.guards = Guards()
        self.obstacle: str | None = None
        self._names = {"__call__"}
        self._is_reflective = False
        self._import: FrameType | None = None
        self._codes: set[CodeType] = set()
        self._visited: dict[int, object] = {}
        self._namespaces: list[tuple[str, Any, set[str]]] = []  # Each with the names that are guarded in it.
        for root in roots:
            self._visit(type(root).__name__, root)

    @contextmanager
    def running(self) -> Iterator[None]:
        with noting_draws() as drawn, self, ExitStack() as exits:
            if gc.isenabled():  # Finalisers and callbacks would run in the midst of it.
                gc.disable()
                exits.callback(gc.enable)
            exits.callback(sys.setprofile, sys.getprofile())
            sys.setprofile(self._on_event)
            yield
        if {"numpy", "python"} & set(drawn):
            self.obstacle = "it draws random numbers outside torch"
        if changed := self.guards.changed():
            self._refuse(f"it changes {changed}")

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        if name in _READS:
            self._refuse(READS_A_VALUE + users_place())
        if name == "one_hot" and (classes := args[1] if len(args) > 1 else kwargs.get("num_classes", -1)) > 0:
            # Torch's own reads the largest index, only to check it.
            return args[0].new_zeros(*args[0].shape, classes).scatter_(-1, args[0].unsqueeze(-1), 1)
        if name == "lstm":  # oneDNN's kernel leaves out what the backward pass needs, when it is replayed.
            with torch.backends.mkldnn.flags(enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None):
                return function(*args, **kwargs)
        return function(*args, **kwargs)

    def _refuse(self, obstacle: str) -> None:
        self.obstacle = self.obstacle or obstacle

    def _on_event(self, frame: FrameType, event: str, callee: Any) -> None:
        if self._import:  # What a module does as it loads happens just once.
            self._import = None if event == "return" and frame is self._import else self._import
        elif event == "call":
            home = frame.f_globals.get("__name__", "")
            if frame.f_code.co_name == "_find_and_load":
                self._import = frame
            elif frame.f_back and home.partition(".")[0] in sys.stdlib_module_names:
                self._check_call(frame.f_back, home, frame.f_code.co_name)
            elif frame.f_code not in self._codes:
                self._codes.add(frame.f_code)
                if is_users(home) or (home.startswith("rlx.") and not home.startswith("rlx.backend")):
                    self._note(frame, is_users(home))
        elif event == "c_call":
            owner = getattr(callee, "__self__", None)
            home = callee.__module__ or (owner if isinstance(owner, type) else type(owner)).__module__
            if home.partition(".")[0] in sys.stdlib_module_names:
                self._check_call(frame, home, callee.__name__)

    def _check_call(self, caller: FrameType, home: str, name: str) -> None:
        """The standard library holds clocks, files and loggers."""
        library = home.partition(".")[0].lstrip("_")
        is_pure = name not in _IMPURE_BUILTINS if library == "builtins" else library in _PURE_LIBRARIES
        if not is_pure and is_users(caller.f_globals.get("__name__")):
            self._refuse(f"it calls {name if library in ('builtins', 'io') else f'{library}.{name}'}{users_place()}")

    def _note(self, frame: FrameType, is_users_code: bool) -> None:
        code = frame.f_code
        self._names |= {code.co_name, *code.co_names}
        if is_users_code:
            self._names |= {constant for constant in code.co_consts if isinstance(constant, str)}
            self._is_reflective |= not _REFLECTION.isdisjoint(code.co_names)
            self._visit_namespace(frame.f_globals["__name__"], frame.f_globals)
        for namespace in self._namespaces:  # The list grows meanwhile.
            self._guard_names(*namespace)

    def _visit_namespace(self, label: str, namespace: Any) -> None:
        if id(namespace) not in self._visited:
            self._visited[id(namespace)] = namespace
            self._namespaces.append((label, namespace, set()))
            self._guard_names(*self._namespaces[-1])

    def _guard_names(self, label: str, namespace: Any, guarded: set[str]) -> None:
        names = namespace.keys() & self._names
        if self._is_reflective:  # Names may then be put together at run time.
            names |= {name for name, value in namespace.items() if isinstance(value, _ATOMS) and name[:1] != "_"}
        for name in names - guarded:
            guarded.add(name)
            value = namespace[name]
            if not isinstance(value, FunctionType | ModuleType | type):
                self.guards.add(f"{label}.{name}", partial(namespace.get, name))
            self._visit(f"{label}.{name}", value)

    def _visit(self, label: str, value: Any) -> None:
        if isinstance(value, _ATOMS) or id(value) in self._visited:
            return
        self._visited[id(value)] = value
        match value:
            case Tensor():
                self.guards.add(label, partial(getattr, value, "requires_grad"))
            case np.ndarray() | list() | tuple() | dict() | set() | deque() if _size(value) > _MOST_ITEMS:
                self._refuse(f"{label} is too large to watch for changes")
            case np.ndarray():
                self.guards.add(label, value.tobytes)
            case list() | tuple() | dict() | set() | deque():
                if isinstance(value, _CONTAINERS):
                    self.guards.add_container(label, value)
                for item in value.values() if isinstance(value, dict) else value:
                    self._visit(label, item)
            case np.random.Generator() | np.random.RandomState() | random.Random():
                self.guards.add(label, partial(pickle.dumps, value))
            case Iterator():
                self._refuse(f"it reads the iterator {label}")
            case FunctionType() | MethodType() | partial():
                self._visit_function(label, value)
            case ModuleType() | type():
                self._visit_definition(value)
            case nn.Module():
                self._visit_module(value)
            case _:
                self._visit_object(label, value)

    def _visit_function(self, label: str, function: Any) -> None:
        if isinstance(function, partial):
            self._visit(label, (function.func, function.args, function.keywords))
        elif isinstance(function, MethodType):
            self._visit(label, (function.__func__, function.__self__))
        elif not str(function.__module__).startswith("rlx.backend"):
            self._visit(label, (function.__defaults__, function.__kwdefaults__))
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                if name != "__class__":
                    self.guards.add(name, read := partial(_contents, cell))
                    self._visit(name, read())

    def _visit_definition(self, definition: type | ModuleType) -> None:
        for part in definition.__mro__ if isinstance(definition, type) else [definition]:
            if is_users(part.__module__ if isinstance(part, type) else part.__name__):
                self._visit_namespace(part.__name__, vars(part))

    def _visit_module(self, module: nn.Module) -> None:
        label, attributes = type(module).__name__, vars(module)
        self._visit_definition(type(module))
        if not type(module).__module__.startswith("rlx."):
            self.guards.add_container(label, attributes)
            for name, value in attributes.items():
                if name in _MODULE_PARTS or name not in _stock_attributes():
                    self._visit(label if name in _MODULE_PARTS else f"{label}.{name}", value)
        else:
            self._visit(label, (tuple(module.children()), tuple(module._forward_hooks.values())))

    def _visit_object(self, label: str, value: Any) -> None:
        cls = type(value)
        if cls.__module__.startswith(("rlx.backend", "logging")) or not (
            is_users(cls.__module__)
            or cls.__module__.startswith(("rlx.", "torch.distributions", "argparse"))
            or isinstance(value, SimpleNamespace)
        ):
            return
        self._visit_definition(cls)
        if hasattr(value, "__dict__"):
            attributes, count = vars(value), len(vars(value))
            self.guards.add(
                cls.__name__, lambda: self._names.intersection(islice(attributes, count, None))
            )  # New ones.
            self._visit_namespace(cls.__name__, vars(value))
        for name in getattr(cls, "__slots__", ()):
            if not name.startswith("__"):
                self.guards.add(f"{cls.__name__}.{name}", read := partial(getattr, value, name, None))
                self._visit(f"{cls.__name__}.{name}", read())


def _size(value: Any) -> int:
    return value.size if isinstance(value, np.ndarray) else len(value)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


@cache
def _stock_attributes() -> set[str]:
    return set(vars(torch.nn.Module()))
