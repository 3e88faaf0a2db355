"""The arithmetic that config files may use, as in `${rlx.min:20_000,${suggested.steps}}`."""

from collections.abc import Callable
from typing import Any

from omegaconf import OmegaConf

_RESOLVERS: dict[str, Callable[..., Any]] = {
    "rlx.sum": lambda *terms: sum(terms),
    "rlx.min": min,
    "rlx.share": lambda numerator, denominator, whole: round(whole * numerator / denominator),
    "rlx.if": lambda condition, then, otherwise: then if condition else otherwise,
    "rlx.rest": lambda whole, part, otherwise: whole - part if whole and whole > part else otherwise,
}


def register_resolvers() -> None:
    for name, function in _RESOLVERS.items():
        OmegaConf.register_new_resolver(name, function, replace=True)
