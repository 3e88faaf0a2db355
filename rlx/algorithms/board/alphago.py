"""AlphaGo (Silver et al., 2016), stage by stage: records, cloning, self-play, and a value network."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.board.base import BoardAlgorithm
from rlx.algorithms.board.model import BoardModel, Predictor, as_examples
from rlx.algorithms.board.positions import Corpus, Positions
from rlx.algorithms.board.records import Archive, RecordSettings, Teacher
from rlx.backend.stacked_module import StackedModule
from rlx.core.errors import UsageError
from rlx.core.parallel import in_parallel
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream
from rlx.core.types import Array, Count, Fraction, Metrics, Positive
from rlx.games.boards import Boards, play_out, play_turn, random_player
from rlx.games.game import Record
from rlx.games.search.features import WEIGHTS_SHAPE
from rlx.games.search.rollouts import fit_each, roll_out_each
from rlx.games.search.search import Effort, GuidedSearch, Search
from rlx.replay.rollout import Columns

_RECORDS_AT_ONCE = 16
_LAST_LR_SHARE = 0.05


class Stage(BaseModel, extra="forbid", frozen=True):
    games: Count
    positions: Count  # Learned from, for each game.
    lr: Positive

    def lr_share(self, done: int) -> float:
        return max(1 - done / self.games, _LAST_LR_SHARE)


class Pool(Stateful):
    """Frozen earlier copies of a network. When it is full, the oldest but the very first makes room."""

    saved = ("_copies", "_added")

    def __init__(self, network: StackedModule, size: int) -> None:
        self._network, self._copies, self._added = network, [network.clone() for _ in range(size)], 0

    def freeze_copy(self) -> None:
        others = len(self._copies) - 1
        if others or not self._added:
            self._copies[self._added and 1 + (self._added - 1) % others].copy_from(self._network)
        self._added += 1

    def draw(self, seed_index: int, random: np.random.Generator) -> Predictor:
        copy = self._copies[random.integers(min(self._added, len(self._copies)))]
        return Predictor(copy, seed_index)

    @property
    def nbytes(self) -> int:
        return len(self._copies) * self._network.weights.nbytes


class AlphaGo(BoardAlgorithm):
    """conf/algo/alphago.yaml explains each setting. A step is one game: recorded, studied or played."""

    saved = ("_source", "_factors", "_pool", "_played", "_results")
    unit = "games"

    def __init__(
        self,
        setup: Setup,
        *,
        records: RecordSettings,
        cloning: Stage,
        self_play: Stage,
        value: Stage,
        rollout_lr: Positive,
        pool_every: Count,
        pool_size: Count,
        window: Count,
        batch_size: Count,
        max_grad_norm: Positive | None,
        simple_search: bool,
        exploration: Positive,
        mix: Fraction,
        prior_temperature: Positive,
        eval_simulations: Count,
        play_simulations: Count,
    ) -> None:
        super().__init__(setup, play_simulations, eval_simulations)
        self.cloned, self.policy, self.value = (
            self._add_model(name, max_grad_norm, policy=name != "value", value=name == "value")
            for name in ("cloned", "policy", "value")
        )
        self._factors = np.ones((len(setup.seeds), *WEIGHTS_SHAPE), np.float32)  # The rollout policy.
        self._is_simple, self._exploration, self._mix = simple_search, exploration, mix
        self._prior_temperature = prior_temperature
        if not setup.trains:
            return

        self.stride, self._batch_size, self._window = setup.task.num_envs, batch_size, window
        self._rollout_lr, self._pool_every = rollout_lr, pool_every
        self._source = (Archive if records.folder else Teacher)(records, setup, self.game)
        self._stages = [(cloning, self._clone), (self_play, self._play_pool), (value, self._fit_value)]
        self._pool = Pool(self.policy.network, min(pool_size, -(-self_play.games // pool_every)))
        self._recorded: list[Corpus] = []
        self._played = [Corpus(window) for _ in setup.seeds]
        self._results = np.zeros((3, len(setup.seeds)))  # Since the last report: games, results and moves.
        self._exits = ExitStack()
        self._refuse_beyond_memory(self.nbytes(), records.simulations * _RECORDS_AT_ONCE, batch_size, "algo.window")

    def __enter__(self) -> None:
        with ExitStack() as exits:
            if isinstance(self._source, Teacher):
                self._source.start_engines(exits)
            self._exits = exits.pop_all()

    def __exit__(self, *exception: object) -> None:
        self._exits.close()

    def iterate(self, until: int) -> None:
        if isinstance(self._source, Teacher) and self.steps < self._source.games:
            numbers = range(self.steps, min(self.steps + min(self.stride, _RECORDS_AT_ONCE), self._source.games))
            self._source.play(numbers)
            self.steps = numbers.stop
            return
        index, done = self._stage()
        stage, work = self._stages[index]
        count = self.stride if index == len(self._stages) - 1 else min(self.stride, stage.games - done)
        work(stage, done, count, stage.lr_share(done))
        self.steps += count
        # Each network starts where the one before it ended.
        if index == 0:
            self.policy.network.copy_from(self.cloned.network)
        if index <= 1:
            self.value.network.copy_from(self.policy.network)

    def _stage(self) -> tuple[int, int]:
        """Which of `_stages` the next game belongs to, and how many of its games are done. The last has no end."""
        index, done = 0, self.steps - self._source.games
        while index + 1 < len(self._stages) and done >= self._stages[index][0].games:
            index, done = index + 1, done - self._stages[index][0].games
        return index, done

    def stage(self) -> str:
        if self.steps < self._source.games:
            return f"records {self.steps:,}/{self._source.games:,}"
        index, done = self._stage()
        return f"{('cloning', 'self-play', 'value')[index]} {done:,}/{self._stages[index][0].games:,}"

    def _corpora(self) -> list[Corpus]:
        for seed_index in range(len(self._recorded), len(self._setup.seeds)):
            records, corpus = self._source.records(seed_index), Corpus()
            corpus.add([records[index] for index in stream(0, "held out").permutation(len(records))])
            if not len(corpus.learned.examples):
                raise UsageError("The records hold no move to learn from. Lower algo.records.random_moves.")
            self._recorded.append(corpus)
        return self._recorded

    def _clone(self, stage: Stage, done: int, count: int, lr_share: float) -> None:
        boards = Boards.new(self.game, [0] * self._batch_size)
        for _ in range(-(-count * stage.positions // len(boards))):
            batches = []
            for corpus, random, factors in zip(self._corpora(), self._streams.generators, self._factors, strict=True):
                actions, results = corpus.learned.show(corpus.learned.draw(random, len(boards)), boards)
                batches.append(as_examples(boards, random, self._one_hot(actions), results))
                fit_each(boards.array, boards.rows, actions, factors, self._rollout_lr * lr_share)
            self.cloned.step(batches, stage.lr * lr_share)

    def _play_pool(self, stage: Stage, done: int, count: int, lr_share: float) -> None:
        """One step of REINFORCE, on games against a frozen earlier copy. Each move's return is the result."""
        if done % self._pool_every < self.stride:
            self._pool.freeze_copy()
        batches = []
        for seed_index, random in enumerate(self._streams.generators):
            learner, frozen = self.policy.predictor(seed_index), self._pool.draw(seed_index, random)
            boards = self._new_games(random, count)
            colours = (done + boards.rows) % 2
            while not boards.is_over.all():
                play_turn(boards, learner.move, frozen.move, colours)
            self._results[:, seed_index] += count, boards.results_for(colours).sum(), boards.get("ply").sum()
            records, positions = boards.records(), Positions()
            positions.add(records, is_example=[r.moves & 1 == own for r, own in zip(records, colours, strict=True)])
            rows = np.resize(random.permutation(positions.examples), count * stage.positions)
            actions, results = positions.show(rows, shown := Boards.new(self.game, [0] * len(rows)))
            batches.append(as_examples(shown, random, self._one_hot(actions) * results[:, None], results))
        self.policy.step(batches, stage.lr * lr_share)

    def _fit_value(self, stage: Stage, done: int, count: int, lr_share: float) -> None:
        for seed_index, (corpus, random) in enumerate(zip(self._played, self._streams.generators, strict=True)):
            corpus.add(self._varied_games(seed_index, self._new_games(random, count)))
        boards = Boards.new(self.game, [0] * self._batch_size)
        for _ in range(-(-count * stage.positions // len(boards))):
            batches = list(map(partial(self._value_batch, boards), self._played, self._streams.generators, strict=True))
            self.value.step(batches, stage.lr * lr_share)

    def _varied_games(self, seed_index: int, boards: Boards) -> list[Record]:
        """The cloned policy opens, one move is random, and the stronger policy plays the part that is learned."""
        lengths = (boards.uniform() * self.game.cells / 2).astype(int)
        while len(opening := boards[(boards.get("ply") < lengths) & ~boards.is_over]):
            opening.play(self.cloned.predictor(seed_index).move(opening))
        live = boards[~boards.is_over & (lengths > 0)]
        live.play(random_player(live))
        given = boards.get("ply").tolist()
        play_out(boards, self.policy.predictor(seed_index).move)
        # One that ended early still teaches its last position.
        return [r._replace(given=min(n, len(r.moves) - 1)) for r, n in zip(boards.records(), given, strict=True)]

    def _value_batch(self, boards: Boards, corpus: Corpus, random: np.random.Generator) -> Columns:
        _, results = corpus.learned.show(corpus.learned.draw(random, len(boards)), boards)
        return as_examples(boards, random, np.zeros((len(boards), self.game.actions)), results)

    def _new_games(self, random: np.random.Generator, count: int) -> Boards:
        return Boards.new(self.game, random.integers(SEED_LIMIT, size=count))

    def _one_hot(self, actions: Array) -> Array:
        return actions[:, None] == np.arange(self.game.actions)

    def searcher(self, seed_index: int, effort: Effort) -> Search:
        prior, value = self.cloned.predictor(seed_index, self._prior_temperature), self.value.predictor(seed_index)

        def guide(leaves: Boards) -> tuple[Array, Array]:
            return prior(leaves)[0], value(leaves)[1] if self._mix < 1 else np.zeros(len(leaves))

        finish: Callable[[Boards], Array] = partial(self._roll_out, self._factors[seed_index])
        if self._is_simple:
            finish = self.policy.predictor(seed_index).finish
        return GuidedSearch(self.game, effort, self._exploration, guide, finish, self._mix, is_simple=self._is_simple)

    def _roll_out(self, factors: Array, boards: Boards) -> Array:
        results, array, rows = np.empty(len(boards)), boards.array, boards.rows
        in_parallel(
            lambda part: roll_out_each(array, rows[part], factors, results[part]), len(rows), self._setup.threads
        )
        return results

    def bare_policies(self) -> dict[str, BoardModel]:
        return {"policy": self.policy, "cloned": self.cloned}

    def policies(self) -> dict[str, Tensor]:
        models = self.bare_policies() | {"value": self.value}
        weights = {f"{role}.{name}": x for role, model in models.items() for name, x in model.network.by_name().items()}
        return weights | {"rollout": torch.from_numpy(self._factors)}

    def assess(self) -> dict[str, Array]:
        found = np.full((3, len(self._played)), np.nan)
        for seed_index, recorded in enumerate(self._corpora() if self.steps > self._source.games else []):
            hits = np.zeros(4)
            for boards, actions, _ in recorded.held_out.in_batches(recorded.assessed_rows(), self.game):
                odds, _ = self.cloned.predictor(seed_index)(boards)
                predicted = fit_each(boards.array, boards.rows, actions, self._factors[seed_index], 0.0)
                hits += (odds.argmax(axis=1) == actions).sum(), len(actions), *predicted
            found[:2, seed_index] = hits[::2] / np.where(hits[1::2] > 0, hits[1::2], np.nan)
            if len(rows := self._played[seed_index].assessed_rows()):
                values, results = self._values_of(seed_index, self._played[seed_index].held_out, rows)
                found[2, seed_index] = np.square(values - results).mean()
        return dict(zip(("eval/accuracy", "eval/rollout_accuracy", "eval/value_loss"), found, strict=True))

    def report(self) -> Metrics:
        count, results, moves = self._results.copy()
        self._results[:] = 0
        count[count == 0] = np.nan
        metrics: dict[str, Array | float] = {"train/return": results / count, "train/episode_length": moves / count}
        if self.steps >= self._source.games:
            index, done = self._stage()
            metrics["train/lr"] = self._stages[index][0].lr * self._stages[index][0].lr_share(done)
        return metrics | self.cloned.report() | self.policy.report() | self.value.report()

    def files(self, seed_index: int) -> dict[str, bytes]:
        return self._source.files(seed_index)

    def nbytes(self, steps: int | None = None) -> int:
        moves = self._window + self._source.games * self.game.most_moves
        return len(self._played) * 9 * moves + 15 * self.policy.network.weights.nbytes + self._pool.nbytes
