"""A search's ranges, from Hydra's grammar to Optuna's distributions."""

import math
from typing import Any

from hydra.core.override_parser.types import Override, Transformer
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from rlx.config.compose import parse
from rlx.config.schema import as_typed
from rlx.core.errors import UsageError
from rlx.sweep.plan import MAX_JOBS


class Space:
    def __init__(self, lines: list[str]) -> None:
        """`lines` has one override for each key."""
        self._lines = {override.key_or_group: override for override in parse(lines)}
        self.distributions = {key: _distribution(own) for key, own in self._lines.items() if own.is_sweep_override()}
        if not self.distributions:
            raise UsageError("The search has no key to vary. Give one a range, as in 'algo.lr=interval(1e-4,1e-2)'.")

    def job(self, params: dict[str, Any]) -> tuple[list[str], str]:
        """The overrides and the label of the trial with these values."""
        drawn = {key: f"{key}={_text(params[key])}" for key in self.distributions}
        return [drawn.get(key, str(own.input_line)) for key, own in self._lines.items()], " ".join(drawn.values())

    def ends(self) -> list[dict[str, Any]]:
        """The first value of every range, and the last."""
        return [{key: _ends(own)[end] for key, own in self.distributions.items()} for end in (0, -1)]

    def grid(self) -> dict[str, list[Any]]:
        grid = {key: _values(key, own) for key, own in self.distributions.items()}
        if math.prod(map(len, grid.values())) > MAX_JOBS:
            raise UsageError(f"The grid has more than {MAX_JOBS:,} points. Use another sampler.")
        return grid


def _distribution(override: Override) -> BaseDistribution:
    sweep: Any = override.value()
    try:
        if override.is_interval_sweep():
            kind: Any = IntDistribution if isinstance(sweep.start, int) else FloatDistribution
            return kind(sweep.start, sweep.end, log="log" in sweep.tags)
        if override.is_range_sweep() and not sweep.shuffle:
            # Its stop is included, as in Hydra's own sweeper for Optuna.
            last = sweep.start + math.floor((sweep.stop - sweep.start) / sweep.step + 1e-9) * sweep.step
            if all(isinstance(number, int) for number in (sweep.start, sweep.stop, sweep.step)):
                return IntDistribution(sweep.start, last, step=sweep.step)
            return FloatDistribution(sweep.start, round(last, 12), step=sweep.step)
        # A list or a quoted string stays as it was typed.
        choices: Any = override.sweep_iterator(Transformer.encode)
        return CategoricalDistribution(list(choices))
    except (ValueError, ZeroDivisionError) as error:
        raise UsageError(f"{override.input_line} cannot be searched: {str(error).rstrip('.')}.") from error


def _text(value: Any) -> str:
    return value if isinstance(value, str) else as_typed(value)


def _ends(distribution: Any) -> Any:
    is_choice = isinstance(distribution, CategoricalDistribution)
    return distribution.choices if is_choice else (distribution.low, distribution.high)


def _values(key: str, distribution: Any) -> list[Any]:
    if isinstance(distribution, CategoricalDistribution):
        return list(distribution.choices)
    if distribution.step is None:
        raise UsageError(f"A grid needs a list or a range for {key}, and an interval is neither.")
    count = round((distribution.high - distribution.low) / distribution.step) + 1
    return [round(distribution.low + index * distribution.step, 12) for index in range(min(count, MAX_JOBS + 1))]
