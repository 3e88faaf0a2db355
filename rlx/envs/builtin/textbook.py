"""The small tasks of Sutton and Barto (2018), and Deep Sea (Osband et al., 2019)."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from rlx.core.errors import UsageError
from rlx.core.types import Count, Natural
from rlx.envs.mdp.finite import FiniteTask
from rlx.envs.mdp.model import UP_RIGHT_DOWN_LEFT, Grid, Model, Row, end_in

_JUMPS = {1: (21, 10), 3: (13, 5)}  # In the 5×5 grid: from a cell, to a cell, for a reward.


class Gridworld(FiniteTask):
    """`corners` is example 4.1, at any size, and `jumps` is example 3.5."""

    def __init__(
        self,
        *,
        layout: Literal["corners", "jumps"],
        size: Annotated[int, Field(ge=2, le=2000)] | None,
        num_envs: Count,
        time_limit: Count | None,
    ) -> None:
        if layout == "jumps" and size not in (None, 5):
            raise UsageError(f"env.layout=jumps is a 5×5 grid, so env.size={size} has no meaning. Leave it out.")
        size = size or (5 if layout == "jumps" else 4)
        state = np.arange(size * size, dtype=np.int32)[:, None]
        down, right = np.array(UP_RIGHT_DOWN_LEFT, np.int32).T
        next_state = (state // size + down).clip(0, size - 1) * size + (state % size + right).clip(0, size - 1)
        opening = np.ones(size * size)
        if layout == "corners":
            corners = [0, size * size - 1]
            next_state[corners], opening[corners] = state[corners], 0
            reward, terminal = -np.broadcast_to(opening[:, None], next_state.shape) + 0, np.isin(next_state, corners)
        else:
            reward, terminal = 0.0 - (next_state == state), np.zeros(next_state.shape, bool)
            for origin, (target, prize) in _JUMPS.items():
                next_state[origin], reward[origin] = target, prize
        model = Model.deterministic(next_state, reward, terminal, opening, Grid(size, size, UP_RIGHT_DOWN_LEFT))
        usual_limit = 100 if layout == "jumps" else max(1000, 4 * size)
        super().__init__("gridworld", model, num_envs, time_limit or usual_limit)


class RandomWalk(FiniteTask):
    """Example 6.2. The one action steps left or right at random, and leaving on the right pays 1."""

    def __init__(
        self, *, size: Annotated[int, Field(ge=1, le=100_000)], num_envs: Count, time_limit: Count | None
    ) -> None:
        def move(target: int) -> Row:
            return 0.5, float(target > size), 0.0, target, target in (0, size + 1)

        walking = [[[move(state - 1), move(state + 1)]] for state in range(1, size + 1)]
        table = [[[end_in(0)]], *walking, [[end_in(size + 1)]]]
        opening = np.arange(size + 2) == (size + 1) // 2
        model = Model.of_table(table, opening, range(size + 2), range(1), Grid(1, size + 2, ()))
        super().__init__("random_walk", model, num_envs, time_limit)


class MaximizationBias(FiniteTask):
    """Example 6.7. From A, action 1 (right) ends with 0. Action 0 (left) leads to B, where all end with N(−0.1, 1)."""

    def __init__(self, *, choices: Annotated[int, Field(ge=2, le=1000)], num_envs: Count) -> None:
        in_a: list[list[Row]] = [[(1, 0, 0, 1, False)], [end_in(2)], *[[]] * (choices - 2)]
        table = [in_a, [[(1.0, -0.1, 1.0, 2, True)]] * choices, [[end_in(2)]] * choices]
        model = Model.of_table(table, np.array([1, 0, 0]), ["A", "B", "end"], range(choices))
        super().__init__("maximization_bias", model, num_envs, time_limit=2)


class DeepSea(FiniteTask):
    """Each step goes a row down, and left or right. Right costs 0.01/size, and only `size` rights reach the 1."""

    def __init__(self, *, size: Annotated[int, Field(ge=2, le=100)], layout_seed: Natural, num_envs: Count) -> None:
        row, column = np.divmod(np.arange(size * size)[:, None], size)
        goes_right = np.random.default_rng(layout_seed).integers(2, size=row.shape) == np.arange(2)
        terminal = np.broadcast_to(row == size - 1, goes_right.shape)
        next_state = (row + 1) * size + (column + 2 * goes_right - 1).clip(0, size - 1)
        reward = goes_right * ((terminal & (column == size - 1)) - 0.01 / size) + 0
        # No diver can be in the top right cell, so it stands for the end.
        next_state = np.where(terminal, size - 1, next_state)
        model = Model.deterministic(next_state, reward, terminal, np.arange(size * size) == 0, Grid(size, size, ()))
        super().__init__("deep_sea", model, num_envs, time_limit=size)


class Trip(FiniteTask):
    """A drive in two legs, whose rewards are the minutes taken. A state's value is the time still to go."""

    def __init__(self, *, num_envs: Count) -> None:
        table: list[list[list[Row]]] = [[[(1, 300, 0, 1, False)]], [[(1, 500, 0, 2, True)]], [[end_in(2)]]]
        model = Model.of_table(table, np.array([1, 0, 0]), ["New York", "Washington", "Atlanta"], ["drive"])
        super().__init__("trip", model, num_envs, time_limit=2)
