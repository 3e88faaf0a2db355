"""Tree search as a player, over many games at once."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rlx.core.parallel import in_parallel
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.games.boards import Boards
from rlx.games.game import Game
from rlx.games.search.rollouts import AT_RANDOM
from rlx.games.search.tree import NODE, back_up_each, expand_each, find_leaves, keep_subtree, search_by_rollouts

Judge = Callable[[Boards], Array]

_LEAVES_PER_BATCH = 16  # Below this, a network's calls cost more than its arithmetic.
_ROLLOUTS_PER_CALL = 1_000


@dataclass(frozen=True)
class Effort:
    """For each move. With `seconds`, the clock decides instead of the count."""

    simulations: int
    seconds: float | None = None


class Analysis(NamedTuple):
    """Of the moves from each position, shaped [boards, actions]. Values are for the side to move."""

    visits: Array
    priors: Array
    values: Array

    @property
    def ranking(self) -> Array:
        """The actions of each position, most visited first."""
        return np.lexsort((-self.priors, -self.values, -self.visits))


class Search(Stateful, ABC):
    """It keeps a tree for each row of the boards' array and, if it `reuses`, what lies below the moves played."""

    saved = ("_kept",)

    def __init__(self, game: Game, effort: Effort, exploration: float, *, reuses: bool) -> None:
        self._game, self._effort, self._exploration, self._reuses = game, effort, exploration, reuses
        self._trees = np.empty((0, 1), NODE)
        self._used = np.zeros(0, np.int64)
        self._roots: list[list[Any] | None] = []  # By row: the moves, the komi and the side to move.
        self._leaves = Boards.new(game, [])

    @property
    def _kept(self) -> dict[str, Any]:
        """The nodes in use, tree after tree, by field. Before the first search there is nothing to keep."""
        nodes = self._trees[np.arange(self._trees.shape[1]) < self._used[:, None]]
        fields = {name: nodes[name] for name in NODE.names or ()}
        return fields | {"used": self._used, "roots": self._roots} if len(nodes) else {}

    @_kept.setter
    def _kept(self, kept: dict[str, Any]) -> None:
        if kept:
            self._used, self._roots = kept.pop("used"), kept.pop("roots")
            self._trees = np.empty((len(self._used), self._used.max()), NODE)
            for name, values in kept.items():
                self._trees[name][np.arange(self._trees.shape[1]) < self._used[:, None]] = values

    def __call__(self, boards: Boards) -> Array:
        return self.analyse(boards).ranking[:, 0]

    def analyse(self, boards: Boards, noise: Array | None = None, noise_share: float = 0.0) -> Analysis:
        """`noise`, shaped [boards, actions], takes its share of the roots' priors."""
        effort, start, done = self._effort, time.perf_counter(), 0
        self._plant(boards)
        if len(bare := boards[self._trees["children"][boards.rows, 0] == 0]):
            self._simulate(bare, 1)
        if noise is not None:
            for row, own in zip(boards.rows, noise, strict=True):
                children = self._children(row, 0)
                drawn = own[children["action"]] + 1e-30
                children["prior"] += noise_share * (drawn / drawn.sum() - children["prior"])
        while not done or (
            time.perf_counter() < start + effort.seconds if effort.seconds else done < effort.simulations
        ):
            done += self._simulate(boards, _ROLLOUTS_PER_CALL if effort.seconds else effort.simulations - done)

        visits, priors, values = np.zeros((3, len(boards), self._game.actions))
        for index, row in enumerate(boards.rows):
            children = self._children(row, 0)
            for column, name in ((visits, "visits"), (priors, "prior"), (values, "total")):
                column[index, children["action"]] = children[name]
            values[index] /= visits[index].clip(min=1)
            if (proven := children["proven"]).any():
                # A sure win is played, and a sure loss avoided, however the visits went before the proof.
                values[index, children["action"][proven != 0]] = proven[proven != 0]
                visits[index, children["action"]] = children["visits"].clip(min=1) * (proven == proven.max())
        return Analysis(visits, priors, values)

    @abstractmethod
    def _simulate(self, boards: Boards, most: int) -> int:
        """Run some simulations in each tree, and return how many."""

    def _children(self, row: int, index: int) -> Array:
        node = self._trees[row, index]
        return self._trees[row, node["first_child"] : node["first_child"] + node["children"]]

    def _plant(self, boards: Boards) -> None:
        if len(self._trees) != len(boards.array):
            self._trees, self._used = np.empty((len(boards.array), 1), NODE), np.ones(len(boards.array), np.int64)
            self._roots = [None] * len(boards.array)
        is_fresh = np.ones(len(boards), bool)
        if self._reuses:
            is_fresh = np.array([not self._follow(boards[[index]]) for index in range(len(boards))])
        self._trees[boards.rows[is_fresh], 0], self._used[boards.rows[is_fresh]] = (0, 0, 0, -1, 0, 0, 0, 0), 1

    def _follow(self, board: Boards) -> bool:
        """Move the root down to this position, if the tree holds it."""
        row, moves, index = int(board.rows[0]), board.records()[0].moves.tolist(), 0
        earlier, komi, to_play = self._roots[row], float(board.get("komi")[0]), int(board.get("to_play")[0])
        self._roots[row] = [moves, komi, to_play]
        if earlier is None or earlier[:2] != [moves[: len(earlier[0])], komi]:
            return False
        colour, played = earlier[2], moves[len(earlier[0]) :]
        for move in played:
            (matches,) = np.nonzero(self._children(row, index)["action"] == move >> 1)
            if move & 1 != colour or not len(matches):
                return False
            colour, index = 1 - colour, self._trees[row, index]["first_child"] + matches[0]
        if colour != to_play or not index:
            return False
        tree = self._trees[row]
        self._used[row] = keep_subtree(tree[: self._used[row]].copy(), index, tree)
        return True

    def _make_room(self, simulations: int, leaves: int) -> None:
        used, size = int(self._used.max()), self._trees.shape[1]
        if (needed := used + simulations * self._game.actions) > size:
            trees, self._trees = self._trees, np.empty((len(self._trees), max(needed, 2 * size)), NODE)
            self._trees[:, :used] = trees[:, :used]
        if leaves > len(self._leaves):
            self._leaves = Boards.new(self._game, [0] * leaves)


class RolloutSearch(Search):
    """With no network. It plays random rollouts unless it is given a rollout policy's `factors`."""

    def __init__(self, game: Game, effort: Effort, threads: int = 1, factors: Array = AT_RANDOM) -> None:
        super().__init__(game, effort, exploration=3.0, reuses=False)
        self._threads, self._factors = threads, factors

    def _simulate(self, boards: Boards, most: int) -> int:
        count = min(most, _ROLLOUTS_PER_CALL)
        self._make_room(count, len(boards.array))
        trees, used, leaves, factors = self._trees, self._used, self._leaves.array, self._factors
        odds = np.zeros((len(boards.array), self._game.actions), np.float32)

        def search(part: slice) -> None:
            rows = boards.rows[part]
            search_by_rollouts(trees, used, boards.array, rows, count, self._exploration, factors, leaves, odds)

        in_parallel(search, len(boards), self._threads)
        return count


class GuidedSearch(Search):
    """`guide` gives the odds of each move from a batch of leaves, and their values.

    `finish` plays the leaves out, and its results have the share `mix` of their values.
    """

    def __init__(
        self,
        game: Game,
        effort: Effort,
        exploration: float,
        guide: Callable[[Boards], tuple[Array, Array]],
        finish: Judge | None = None,
        mix: float = 0.0,
        *,
        is_simple: bool = False,
        proves: bool = False,
        reuses: bool = True,
    ) -> None:
        super().__init__(game, effort, exploration, reuses=reuses and not is_simple)
        self._guide, self._finish, self._mix, self._is_simple, self._proves = guide, finish, mix, is_simple, proves

    def _simulate(self, boards: Boards, most: int) -> int:
        # Leaves of one tree that wait together know nothing of each other, which a short search cannot afford.
        patience = _LEAVES_PER_BATCH if self._effort.seconds else self._effort.simulations // 25
        width = max(min(_LEAVES_PER_BATCH // len(boards), patience, most), 1)
        self._make_room(width, width * len(boards))
        trees, leaves, found = self._trees, self._leaves.array, np.empty((width * len(boards), 2), np.int64)
        count = find_leaves(
            trees, boards.array, boards.rows, width, self._exploration, self._is_simple, self._proves, leaves, found
        )
        if count:
            odds, values = self._guide(self._leaves[:count])
            expand_each(trees, self._used, leaves, found, odds, self._proves)
            if self._finish and self._mix:
                values = values + self._mix * (self._finish(self._leaves[:count]) - values)
            back_up_each(trees, found, values.astype(float))
        return width
