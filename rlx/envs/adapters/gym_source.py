"""What `env.id` names: an environment that is registered with Gymnasium, or a class or function that makes one."""

import importlib.metadata
import importlib.util
import inspect
import pkgutil
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium
from gymnasium.envs.registration import find_highest_version, load_env_creator

from rlx.core.errors import UsageError, describe, did_you_mean, missing_extra
from rlx.core.imports import import_named

NO_TIME_LIMIT = -1


class Source:
    """It holds what it has found, since a worker process could not look up what a script defines."""

    def __init__(self, name: str) -> None:
        if name.startswith("ALE/") or "NoFrameskip" in name:
            raise UsageError(f"env.id={name} is an Atari game. Use env=atari env.game={name}.")
        self._name = name
        self.factory = self._trying({}, _factory_named, name)

    def make(self, kwargs: dict[str, Any], time_limit: int | None, render_mode: str | None) -> gymnasium.Env[Any, Any]:
        """`time_limit` is for a registered one, where None keeps its own."""
        drawing = {"render_mode": render_mode} if render_mode else {}
        if not self.factory:
            return self._trying(kwargs | drawing, self._make_registered, kwargs | drawing, time_limit)
        given = kwargs | drawing if drawing and _takes_render_mode(self.factory) else kwargs
        env = self._trying(given, lambda: self.factory(**given))
        if not isinstance(env, gymnasium.Env):
            raise UsageError(
                f"env.id={self._name} made a {type(env).__name__}, and must make one gymnasium.Env. "
                "rlx makes the copies; for several agents, use env=pettingzoo."
            )
        if render_mode and env.render_mode != render_mode:
            env.unwrapped.render_mode = render_mode  # Few environments read it before they draw.
        return env

    def _make_registered(self, kwargs: dict[str, Any], time_limit: int | None) -> gymnasium.Env[Any, Any]:
        def make() -> gymnasium.Env[Any, Any]:
            return gymnasium.make(self._name, max_episode_steps=time_limit, disable_env_checker=True, **kwargs)

        try:
            return make()
        except gymnasium.error.UnregisteredEnv:
            _register_plugins(self._name.rpartition(":")[2])
            return make()

    def _trying[Result](self, kwargs: dict[str, Any], work: Callable[..., Result], *arguments: Any) -> Result:
        name = self._name
        try:
            return work(*arguments)
        except UsageError:
            raise
        except gymnasium.error.DependencyNotInstalled as error:
            if "box2d" in str(error).lower():
                raise missing_extra(name, "box2d") from error
            raise UsageError(f"{name} cannot start: {error}") from error
        except ModuleNotFoundError as error:
            raise UsageError(
                f"env.id={name} needs a module that is neither installed nor in the working "
                f"directory: {error.__cause__ or error}."
            ) from error
        except Exception as error:
            is_unknown = isinstance(error, gymnasium.error.UnregisteredEnv | gymnasium.error.DeprecatedEnv)
            if is_unknown and not getattr(self, "factory", None):
                raise UsageError(f"Unknown environment env.id={name}. {_hint(name)}") from error
            given = f" with env.kwargs={kwargs}" if kwargs else ""
            raise UsageError(f"{name} cannot start{given}: {describe(error)}") from error


def _factory_named(name: str) -> Any:
    """None for a registered id. `module:Name` is one too, where that class is registered under its own name."""
    module, colon, attribute = name.partition(":")
    if not colon:
        is_dotted = "." in name and all(map(str.isidentifier, name.split(".")))
        return import_named("env.id", name) if is_dotted and name not in gymnasium.registry else None
    importlib.import_module(module)
    try:
        factory = pkgutil.resolve_name(name)
    except AttributeError, ValueError:
        return None
    version = find_highest_version(None, attribute)
    if spec := gymnasium.registry.get(attribute if version is None else f"{attribute}-v{version}"):
        with suppress(Exception):
            if factory is (
                load_env_creator(spec.entry_point) if isinstance(spec.entry_point, str) else spec.entry_point
            ):
                return None
    return factory if callable(factory) else None


def _takes_render_mode(factory: Callable[..., Any]) -> bool:
    parameters = inspect.signature(factory).parameters.values()
    return any(each.name == "render_mode" or each.kind is each.VAR_KEYWORD for each in parameters)


def _register_plugins(id: str) -> None:
    """Packages such as MinAtar and highway-env declare entry points, which Gymnasium no longer loads."""
    namespace, slash, _ = id.partition("/")
    for plugin in importlib.metadata.entry_points(group="gymnasium.envs" if slash else "gymnasium.envs.__root__"):
        if id not in gymnasium.registry and (plugin.name == namespace or not slash):
            with suppress(Exception), warnings.catch_warnings(action="ignore"):  # It may be no concern of this run.
                register = plugin.load()
                if id not in gymnasium.registry:
                    register()


def _hint(name: str) -> str:
    module, _, id = name.rpartition(":")
    package = re.split(r"\W", id)[0].lower()
    if not module and package.isidentifier() and id.lower() != package and importlib.util.find_spec(package):
        return f"If the package {package} registers it, write env.id={package}:{id}."
    members = vars(importlib.import_module(module)).items() if module else ()
    own = [key for key, value in members if callable(value) and getattr(value, "__module__", None) == module]
    return did_you_mean(id, [*gymnasium.registry, *own])
