"""AlphaZero (Silver et al., 2018): one network learns to predict its own search, and who will win."""

import numpy as np
from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.board.base import BoardAlgorithm
from rlx.algorithms.board.model import as_examples
from rlx.algorithms.board.positions import Positions
from rlx.core.schedules import Schedule
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT
from rlx.core.types import Array, Count, Fraction, Metrics, Natural, Positive
from rlx.games.boards import Boards
from rlx.games.search.search import Effort, GuidedSearch, Search
from rlx.replay.rollout import Columns


class SelfPlay(Stateful):
    """One seed's games: those in progress, with each move's visits, and the latest finished ones."""

    saved = ("positions", "_visits", "_progress", "finished")

    def __init__(self, boards: Boards, window: int) -> None:
        self.boards, self.positions = boards, Positions(window)
        self._visits = np.zeros((len(boards), boards.game.most_moves, boards.game.actions), np.float16)
        self.finished = np.zeros(4)  # Games in all; and since the last report, games, Black's results and moves.

    @property
    def _progress(self) -> dict[str, Array]:
        moves = self.boards.get("moves")[:, : self.boards.game.most_moves].copy()
        return {"moves": moves, "ply": self.boards.get("ply"), "random": self.boards.get("random")}

    @_progress.setter
    def _progress(self, stored: dict[str, Array]) -> None:
        begins = self.boards.rows * stored["moves"].shape[1]
        self.boards.replay(stored["moves"].ravel(), begins, begins + stored["ply"])
        self.boards.set("random", stored["random"])

    def play(self, actions: Array, visits: Array) -> None:
        boards = self.boards
        self._visits[boards.rows, boards.get("ply")] = visits / visits.sum(axis=1, keepdims=True)
        boards.play(actions)
        ended = boards[boards.is_over]
        lengths = ended.get("ply")
        self.positions.add(
            ended.records(), visits=[self._visits[r, :n] for r, n in zip(ended.rows, lengths, strict=True)]
        )
        self.finished += len(ended), len(ended), np.sign(ended.get("margin")).sum(), lengths.sum()
        ended.restart()
        ended.set("moves", 0)


class AlphaZero(BoardAlgorithm):
    """conf/algo/alphazero.yaml explains each setting. A step is one move of self-play."""

    saved = ("_games", "_searches")

    def __init__(
        self,
        setup: Setup,
        *,
        simulations: Count,
        eval_simulations: Count,
        play_simulations: Count,
        exploration: Positive,
        prove_results: bool,
        noise_share: Fraction,
        noise_alpha: Positive,
        temperature: Positive,
        temperature_moves: Natural,
        window: Count,
        learning_starts: Natural,
        train_every: Count,
        batch_size: Count,
        lr: Positive,
        lr_schedule: Schedule,
        max_grad_norm: Positive | None,
    ) -> None:
        super().__init__(setup, play_simulations, eval_simulations)
        self.policy = self.value = self._add_model("policy", max_grad_norm, policy=True, value=True)
        self.stride, self._exploration, self._window = setup.task.num_envs, exploration, window
        self._noise_share, self._noise_alpha, self._proves = noise_share, noise_alpha, prove_results
        self._temperature, self._temperature_moves = temperature, temperature_moves
        self._learning_starts, self._train_every = learning_starts, train_every
        self._lr, self._lr_schedule = lr, lr_schedule
        self._active = np.ones(len(setup.seeds), bool)
        if not setup.trains:
            return
        self._refuse_beyond_memory(
            self.nbytes(), simulations * self.stride, batch_size, "algo.window, algo.simulations or env.num_envs"
        )
        self._examples = Boards.new(self.game, [0] * batch_size)
        starts = self._streams.integers(self.stride, below=SEED_LIMIT)
        self._games = [SelfPlay(Boards.new(self.game, own), window) for own in starts]
        self._searches = [self.searcher(seed_index, Effort(simulations)) for seed_index in range(len(starts))]

    def searcher(self, seed_index: int, effort: Effort, *, reuses: bool = True) -> Search:
        guide = self.policy.predictor(seed_index)
        return GuidedSearch(self.game, effort, self._exploration, guide, proves=self._proves, reuses=reuses)

    def iterate(self, until: int) -> None:
        for seed_index in np.flatnonzero(self._active).tolist():
            self._move(seed_index)
        before, self.steps = self.steps, self.steps + self.stride
        if self.steps > self._learning_starts:
            for _ in range(self.steps // self._train_every - before // self._train_every):
                batches = list(map(self._batch, self._games, self._streams.generators, strict=True))
                self.policy.step(batches, self._lr * self._lr_schedule(self.steps))

    def _move(self, seed_index: int) -> None:
        games, random = self._games[seed_index], self._streams.generators[seed_index]
        boards = games.boards
        noise = random.gamma(self._noise_alpha, size=(len(boards), self.game.actions))
        analysis = self._searches[seed_index].analyse(boards, noise, self._noise_share)
        drawn = boards.sample((analysis.visits / analysis.visits.max(axis=1, keepdims=True)) ** (1 / self._temperature))
        is_opening = boards.get("ply") < self._temperature_moves
        games.play(np.where(is_opening, drawn, analysis.ranking[:, 0]), analysis.visits)

    def _batch(self, games: SelfPlay, random: np.random.Generator) -> Columns:
        boards, positions = self._examples, games.positions
        if not len(positions.examples):
            boards.restart()
            nothing = np.zeros(len(boards), np.float32)
            return as_examples(boards, random, np.zeros((len(boards), self.game.actions)), nothing) | {"share": nothing}
        _, results = positions.show(rows := positions.draw(random, len(boards)), boards)
        return as_examples(boards, random, positions.columns["visits"][rows], results)

    def policies(self) -> dict[str, Tensor]:
        return self.policy.network.by_name()

    def episodes(self) -> Array:
        return np.array([games.finished[0] for games in self._games], np.int64)

    def retire(self, seed_index: int) -> None:
        self._active[seed_index] = False

    def report(self) -> Metrics:
        _, count, results, moves = np.transpose([games.finished for games in self._games])
        for games in self._games:
            games.finished[1:] = 0
        count = np.where(count > 0, count, np.nan)
        metrics = {"train/return": results / count, "train/episode_length": moves / count}
        return metrics | self.policy.report() | {"train/lr": self._lr * self._lr_schedule(self.steps)}

    def nbytes(self, steps: int | None = None) -> int:
        rows = min(self._window, steps or self._window) + self.stride * self.game.most_moves
        return len(self._active) * rows * (2 * self.game.actions + 9) + 5 * self.policy.network.weights.nbytes
