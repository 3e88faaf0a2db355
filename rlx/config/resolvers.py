"""The arithmetic that config files may use, as in `${rlx.min:20_000,${suggested.steps}}`."""

from collections.abc import Callable, Sequence
from typing import Any

from omegaconf import OmegaConf

_RESOLVERS: dict[str, Callable[..., Any]] = {
    "rlx.sum": lambda *terms: sum(terms),
    "rlx.min": min,
    "rlx.share": lambda numerator, denominator, whole: round(whole * numerator / denominator),
    "rlx.if": lambda condition, then, otherwise: then if condition else otherwise,
    "rlx.rest": lambda whole, part, otherwise: whole - part if _leaves_some(whole, part) else otherwise,
}


def deciding_arguments(name: str, values: Sequence[Any]) -> Sequence[int]:
    """The positions of the arguments that a resolver's result is made from."""
    match name:
        case "rlx.sum":
            return [index for index, term in enumerate(values) if term] or range(len(values))
        case "rlx.min" if len(values) > 1:
            return [values.index(min(values))]
        case "rlx.if":
            return [1 if values[0] else 2]
        case "rlx.rest":
            return [0, 1] if _leaves_some(*values[:2]) else [2]
    return range(len(values))


def _leaves_some(whole: float | None, part: float) -> bool:
    return bool(whole and whole > part)


def register_resolvers() -> None:
    for name, function in _RESOLVERS.items():
        OmegaConf.register_new_resolver(name, function, replace=True)
