"""A cooperative task that no agent can solve from its own observation, with an exact ceiling for one that tries."""

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array, Count
from rlx.envs.task import Outcome, RenderedSimulator, Simulator
from rlx.envs.team import Layout, TeamTask


class HighCard(TeamTask):
    """In each round every player is dealt a card, and names the highest on the table. All get the share who are right.

    With its own card alone, a player can do no better than name that.
    """

    def __init__(self, *, players: Count, cards: Count, rounds: Count, num_envs: Count) -> None:
        self.cards, self.rounds, card = cards, rounds, spaces.Discrete(cards)
        layout = Layout("high card", {f"player_{number}": (card, card) for number in range(players)})
        super().__init__("high card", layout, num_envs, rounds, mixed_policy=False)

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        return HighCardSimulator(self, copies)

    def rendered_simulator(self) -> RenderedSimulator:
        raise UsageError("High card has no frames to record.")


class HighCardSimulator(Simulator):
    def __init__(self, task: HighCard, copies: int) -> None:
        self._task, self._round = task, np.zeros(copies, np.int64)
        self._deals = np.zeros((copies, task.rounds + 1, len(task.agent_names)), np.float32)

    def reset(self, seeds: dict[int, int | None]) -> None:
        for copy, seed in seeds.items():
            self._deals[copy] = np.random.default_rng(seed).integers(self._task.cards, size=self._deals.shape[1:])
            self._round[copy] = 0
        self._show()

    def step(self, actions: Array, active: Array) -> Outcome:
        share = (actions == self._hands.max(axis=1, keepdims=True)).mean(axis=1, keepdims=True)
        self._round += active
        self._show()
        never = np.zeros(actions.shape, bool)
        return Outcome(share.repeat(actions.shape[1], axis=1), never[:, 0].copy(), never[:, 0].copy(), never)

    def _show(self) -> None:
        self._hands = self._deals[np.arange(len(self._round)), self._round]
        self.observation = np.ones((len(self._hands), len(self._task.layout.blank)), np.float32)
        self.observation[:, : self._hands.shape[1]] = self._hands

    def close(self) -> None:
        pass
