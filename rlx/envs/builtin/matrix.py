"""A matrix game, played for several rounds by agents that remember nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image, ImageDraw

from rlx.core.errors import UsageError
from rlx.core.types import Array, Count
from rlx.envs.task import Outcome, RenderedSimulator, Simulator
from rlx.envs.team import Layout, TeamTask

_PLAYERS = ("row", "column")
_CELL = (90, 50)  # In pixels.


class MatrixGame(TeamTask):
    """`payoffs[i][j]` is what row and column get when they take their actions i and j."""

    def __init__(self, *, payoffs: list[list[tuple[float, float]]], rounds: Count, num_envs: Count) -> None:
        if len({len(row) for row in payoffs}) != 1 or not payoffs[0]:
            raise UsageError("env.payoffs must be a full table, whose rows all have the same number of cells.")
        self.payoffs = np.array(payoffs)
        agents: dict[str, Any] = {
            player: (spaces.Box(0, 1, (1,)), spaces.Discrete(count))
            for player, count in zip(_PLAYERS, self.payoffs.shape, strict=False)
        }
        super().__init__("the matrix game", Layout("the matrix game", agents), num_envs, rounds, mixed_policy=True)
        self.row = np.ones_like(self.layout.blank)  # Every observation: there is one state, and both are in it.

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        return MatrixSimulator(self, copies)

    def rendered_simulator(self) -> RenderedSimulator:
        return MatrixSimulator(self, 1)

    def measure_policies(self, probabilities: Callable[[Array], list[Array]]) -> dict[str, Array]:
        policies = probabilities(self.row)
        gains = deviation_gains(self.payoffs, *policies)
        metrics = {"nash/gain": np.max(gains, axis=0)}
        for player, gain, policy in zip(_PLAYERS, gains, policies, strict=True):
            metrics[f"nash/gain/{player}"] = gain
            metrics |= {f"policy/{player}/{action}": chance for action, chance in enumerate(policy.T)}
        return metrics


def deviation_gains(payoffs: Array, row: Array, column: Array) -> list[Array]:
    """What each player would gain in a round by a best response to the other. Policies are [seeds, actions]."""
    by_action = column @ payoffs[..., 0].T, row @ payoffs[..., 1]
    pairs = zip(by_action, (row, column), strict=True)
    return [((values.max(axis=1, keepdims=True) - values) * own).sum(axis=1) for values, own in pairs]


class MatrixSimulator(RenderedSimulator):
    frames_per_second = 2

    def __init__(self, game: MatrixGame, copies: int) -> None:
        self._payoffs, self.observation = game.payoffs, np.tile(game.row, (copies, 1))
        self._latest: tuple[int, ...] = ()

    def reset(self, seeds: dict[int, int | None]) -> None:
        self._latest = ()

    def step(self, actions: Array, active: Array) -> Outcome:
        row, column = actions.astype(np.int64).T
        self._latest, never = (row[0], column[0]), np.zeros((len(row), 2), bool)
        return Outcome(self._payoffs[row, column], never[:, 0].copy(), never[:, 0].copy(), never)

    def picture(self) -> Array:
        """The table, with the latest round's cell lit."""
        (rows, columns, _), (width, height) = self._payoffs.shape, _CELL
        draw = ImageDraw.Draw(image := Image.new("RGB", (columns * width + 1, rows * height + 1)))
        for row, column in np.ndindex(rows, columns):
            left, top = column * width, row * height
            draw.rectangle(
                (left, top, left + width, top + height), "gold" if (row, column) == self._latest else "white", "grey"
            )
            text = ", ".join(f"{payoff:g}" for payoff in self._payoffs[row, column])
            draw.text((left + width / 2, top + height / 2), text, "black", anchor="mm", font_size=16)
        return np.asarray(image)

    def close(self) -> None:
        pass
