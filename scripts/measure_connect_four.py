"""Measures a Connect Four run against OpenSpiel's search, and its value against solved positions.

    scripts/setup bench
    .venv/bin/python scripts/measure_connect_four.py RUN [FILE ...]

Each FILE is one of Pascal Pons's test sets: on each line, the columns played and the score for the side to move.
"""

import argparse
from pathlib import Path

import numpy as np
import pyspiel

import rlx
from rlx.evaluation.matches import play_match, win_rate
from rlx.games.boards import Boards
from rlx.games.game import CONNECT_FOUR
from rlx.games.search.search import Effort

GAMES = 200
SIMULATIONS = 200
PEER_ROLLOUTS = 1_000


def open_spiel_player():
    """With the settings of its own example, in which the search also backs up proven wins."""
    game = pyspiel.load_game("connect_four")
    bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2, PEER_ROLLOUTS, 1_000, True, 0, False)

    def move(record):
        state = game.new_initial_state()
        for played in record.moves.tolist():
            state.apply_action(played >> 1)
        return bot.step(state)

    return lambda boards: np.array([move(record) for record in boards.records()])


def right_signs(algorithm, file: Path) -> tuple[float, int]:
    """The share of the positions that are not drawn, and their number."""
    board, right = Boards.new(CONNECT_FOUR, [0]), []
    for columns, score in map(str.split, filter(None, file.read_text().splitlines())):
        if int(score):
            board.restart(np.array([2 * (int(column) - 1) + ply % 2 for ply, column in enumerate(columns)]))
            right.append(algorithm.act(board.planes(), None)[1][0] * int(score) > 0)
    return float(np.mean(right)), len(right)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run")
    parser.add_argument("files", nargs="*", type=Path)
    arguments = parser.parse_args()
    algorithm = rlx.load_policy(arguments.run).parts.algorithm
    search = algorithm.searcher(0, Effort(SIMULATIONS), reuses=False)
    results = [played.result for played in play_match(CONNECT_FOUR, search, open_spiel_player(), np.arange(GAMES), 100)]
    print("Score: {:.1%} [{:.1%}, {:.1%}]".format(*win_rate(results)), [results.count(one) for one in (1, 0, -1)])
    for file in arguments.files:
        print("{}: the right sign on {:.1%} of {} positions".format(file.name, *right_signs(algorithm, file)))


if __name__ == "__main__":
    main()
