"""One config group's choice, ready to be made."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from rlx.core.errors import UsageError

# Python's words for a call that gives an argument twice, or not at all.
_BAD_CALL = re.compile(r"(?P<function>\S+)\(\) (?P<fault>got multiple values|missing \d+ required) [^']*'(?P<key>\w+)'")


class Keyword(NamedTuple):
    constructor: Callable[..., None]  # The first along the MRO that names it.
    default: Any
    is_inherited: bool  # It reaches a parent through `**kwargs`, unless the subclass passes it itself.


@cache
def keywords_of(target: type) -> dict[str, Keyword]:
    """What the class can be given by name. A constructor with `**kwargs` is taken to pass them to the next one."""
    keywords: dict[str, Keyword] = {}
    for level, constructor in enumerate(_constructors(target)):
        parameters = list(inspect.signature(constructor).parameters.values())
        for parameter in parameters[1:]:
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                keywords.setdefault(parameter.name, Keyword(constructor, parameter.default, level > 0))
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    return keywords


def _constructors(target: type) -> list[Callable[..., None]]:
    return [vars(kind)["__init__"] for kind in target.__mro__ if "__init__" in vars(kind)]


@dataclass(frozen=True)
class Component:
    """A class with checked arguments. Calling it supplies what rlx passes in, where the class asks for that."""

    group: str
    name: str  # As in `replay=uniform`.
    target: type
    arguments: Any  # A pydantic model.

    def __call__(self, **supplied: Any) -> Any:
        keywords = keywords_of(self.target)
        given = {key: value for key, value in supplied.items() if key in keywords}
        for key, value in self.arguments:
            if key in self.arguments.model_fields_set or not keywords[key].is_inherited:
                given[key] = value
        # Only the call shows which of its parents' arguments a subclass passes itself.
        while True:
            try:
                return self.target(**given)
            except TypeError as error:
                call = _BAD_CALL.match(str(error))
                if not (call and self._is_call_to_parent(call["function"], key := call["key"])):
                    raise
                setting, is_missing = f"{self.group}.{key}", call["fault"].startswith("missing")
                if is_missing and key not in given and hasattr(self.arguments, key):
                    raise no_value(setting) from error
                if is_missing or key not in given:
                    raise  # No setting would mend it.
                if key not in supplied and given[key] is not None:
                    raise UsageError(
                        f"{setting} is set by {self.target.__name__}'s constructor, and by the config too. "
                        f"Leave it out of the config, or write {setting}=null."
                    ) from error
                del given[key]

    def _is_call_to_parent(self, function: str, key: str) -> bool:
        keyword = keywords_of(self.target).get(key)
        parents = _constructors(self.target)[1:]
        return bool(keyword and keyword.is_inherited) and any(
            function in (parent.__qualname__, f"{getattr(parent, '__module__', '')}.{parent.__qualname__}")
            for parent in parents
        )


def no_value(key: str) -> UsageError:
    return UsageError(f"{key} has no value. Add {key}=… to the command.")
