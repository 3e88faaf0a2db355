"""What AlphaGo and AlphaZero share: they are measured by matches, and they offer players."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from torch import nn

from rlx.algorithms.base import PlaysMatches, Setup
from rlx.algorithms.board.model import BoardModel
from rlx.algorithms.board.network import BoardNetwork, LikeliestMove
from rlx.algorithms.board.positions import Positions
from rlx.backend.stacked_module import StackedModule
from rlx.core.errors import UsageError
from rlx.core.machine import refuse_beyond_memory
from rlx.core.streams import SEED_LIMIT, Streams, stream
from rlx.core.types import Array
from rlx.envs.builtin.board import BoardTask
from rlx.envs.rewards import RewardRule
from rlx.evaluation.episodes import Evaluator
from rlx.evaluation.matches import play_match
from rlx.games.boards import Boards, Player
from rlx.games.search.search import Effort, Search
from rlx.games.search.tree import NODE

GAMES_AT_ONCE = 32


class BoardAlgorithm(PlaysMatches):
    saved: ClassVar[tuple[str, ...]] = ("backend", "_streams")
    gamma = 1.0
    policy: BoardModel  # The one that plays with no search.
    value: BoardModel

    def __init__(self, setup: Setup, play_simulations: int, eval_simulations: int) -> None:
        if not isinstance(setup.task, BoardTask):
            raise UsageError(
                f"algo={setup.name} plays board games, and {setup.task.name} is not one. "
                "Use env=go, env=connect_four or env=tic_tac_toe."
            )
        if setup.rewards != RewardRule():
            raise UsageError(f"algo={setup.name} learns from wins and losses alone. Leave the reward settings out.")
        setup.refuse_replay("keeps its own games")
        self._setup, self._task, self.game = setup, setup.task, setup.task.game
        self.play_simulations, self._eval_simulations = play_simulations, eval_simulations
        self._streams = Streams(setup.seeds, "games")
        self.backend = replace(setup, execution="eager").backend(self)  # Its batches come in every size.

    def _add_model(self, name: str, max_grad_norm: float | None, *, policy: bool, value: bool) -> BoardModel:
        stack = self.backend.add_network(name, lambda: BoardNetwork(self._task, self._setup.make_torso))
        return BoardModel(self.backend, name, stack, max_grad_norm, policy=policy, value=value)

    def policy_networks(self) -> dict[str, StackedModule]:
        return self.backend.stacks

    def faults(self) -> dict[int, str]:
        return self.backend.faults()

    def _refuse_beyond_memory(self, nbytes: int, simulations: int, batch_size: int, settings: str) -> None:
        """`simulations` are those whose trees each seed holds at once."""
        trees = len(self._setup.seeds) * simulations * self.game.actions * NODE.itemsize
        board_bytes = Boards.new(self.game, [0]).array.nbytes + len(self._setup.seeds) * self._task.observations.nbytes
        refuse_beyond_memory(batch_size * board_bytes, "A batch", "algo.batch_size")
        refuse_beyond_memory(nbytes + trees, "This run", settings)

    @abstractmethod
    def searcher(self, seed_index: int, effort: Effort) -> Search:
        """One seed's player at its best."""

    def bare_policies(self) -> dict[str, BoardModel]:
        """The networks that can play with no search, by the name that `rlx eval` knows them by."""
        return {"policy": self.policy}

    def evaluate(
        self, evaluator: Evaluator, seeds: Sequence[int], active: Array, check: Callable[[], None]
    ) -> dict[str, Array]:
        tags = ("eval/return", "eval/episode_length", "value/predicted", "value/realised")
        found = np.zeros((len(tags), len(seeds)))
        for seed_index in np.flatnonzero(active).tolist():
            search = self.searcher(seed_index, Effort(self._eval_simulations))
            starts = stream(seeds[seed_index], "evaluation", self.steps).integers(SEED_LIMIT, size=evaluator.episodes)
            opponent = self._task.opponent(self._setup.threads)
            games = list(play_match(self.game, _checking(search, check), opponent, starts, GAMES_AT_ONCE))
            own = [played.record.moves & 1 == played.colour for played in games]
            (positions := Positions()).add([played.record for played in games], is_example=own)
            values, results = self._values_of(seed_index, positions, positions.examples)
            length = np.mean([len(played.record.moves) for played in games])
            found[:, seed_index] = np.mean([played.result for played in games]), length, values.mean(), results.mean()
        return dict(zip(tags, found, strict=True)) | {"value/overestimation": found[2] - found[3]}

    def _values_of(self, seed_index: int, positions: Positions, rows: Array) -> tuple[Array, Array]:
        """The value network's predictions for these positions, and the results that followed."""
        predictor, batches = self.value.predictor(seed_index), positions.in_batches(rows, self.game)
        values, results = np.hstack([(predictor.outputs(b.planes())[:, -1], results) for b, _, results in batches])
        return values, results

    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        parts = list(enumerate(np.split(observation, len(self._setup.seeds))))
        outputs = {
            model: np.concatenate([model.predictor(seed_index).outputs(planes) for seed_index, planes in parts])
            for model in {self.policy, self.value}
        }
        logits, values = outputs[self.policy], outputs[self.value]
        scores = np.where(True if action_mask is None else action_mask, logits[:, :-1], -np.inf)
        return scores.argmax(axis=1), values[:, -1]

    def actor(self, seed_index: int) -> nn.Module:
        return LikeliestMove(self.policy.network.modules[seed_index])

    def update_cost(self) -> int:
        return self.policy.network.weights.shape[1] * self.game.cells * self._task.num_envs


def _checking(player: Player, check: Callable[[], None]) -> Player:
    def move(boards: Boards) -> Array:
        check()
        return player(boards)

    return move
