"""Makes the copies of a user's environment, whether Gymnasium's or PettingZoo's."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from rlx.core.global_random import GENERATORS, RandomState, noting_draws
from rlx.envs.adapters.randomness import WithOwnRandomState, generators_in_source, noting_entropy, refuse_random_layout


class Maker:
    """Its copies are all one task, and each repeats an episode when given its seed."""

    def __init__(self, name: str, construct: Callable[..., Any]) -> None:
        self._name, self._construct = name, construct
        self._generators = list(GENERATORS)

    def inspect(self, examine: Callable[[Any], None], *, may_refuse: bool) -> None:
        """`examine` resets and steps one copy, which shows what the environment draws from."""
        with RandomState(self._generators, 0), noting_draws() as drawn:
            with noting_entropy() as requests:
                env = self._construct()
            with closing(env):
                examine(env)
        self._generators = sorted({*drawn, *generators_in_source(env)})
        if requests and may_refuse:
            refuse_random_layout(self._name, self)

    def bare(self, **kwargs: Any) -> Any:
        # Every copy's constructor sees the same state, so a map that it draws is the same map.
        with RandomState(self._generators, 0):
            return self._construct(**kwargs)

    def __call__(self, **kwargs: Any) -> Any:
        env = self.bare(**kwargs)
        return WithOwnRandomState(env, self._generators) if self._generators else env
