"""One config group's choice, ready to be made."""

import inspect
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Component:
    """A class with checked arguments. Calling it supplies what rlx passes in, where the class asks for that."""

    name: str  # As in `replay=uniform`.
    target: type
    arguments: Any  # A pydantic model.

    def __call__(self, **supplied: Any) -> Any:
        accepted = inspect.signature(self.target).parameters
        return self.target(**{key: value for key, value in supplied.items() if key in accepted}, **dict(self.arguments))
