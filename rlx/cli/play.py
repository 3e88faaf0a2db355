"""Play a board game against a trained run or plain search, and see the moves that it weighed.

examples:
  rlx play env=connect_four
  rlx play env=go env.size=7 seconds=2
  rlx play outputs/connect_four_alphazero_20270102-120000
  rlx play outputs/go_alphago_20270102-120000 you=second seconds=2

settings:
  env         with no run: tic_tac_toe (default), connect_four or go, against search with random rollouts
  you         first (default) or second
  simulations of the search, for each move (default: the run's algo.play_simulations, or 10,000)
  seconds     for each move, instead
  seed        which of the run's seeds (default: the first)
  checkpoint  last (default) or best
  device      cpu (default), cuda, …
"""

import re
import secrets
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from rlx.core.errors import UsageError
from rlx.core.tables import table

if TYPE_CHECKING:
    from rlx.config.schema import TerminalOptions
    from rlx.games.boards import Boards
    from rlx.games.game import Game
    from rlx.games.search.search import Search

_CANDIDATES = 5
_ROLLOUTS = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", metavar="RUN", help="a run of alphago or alphazero, or one of its seeds")
    parser.add_argument("settings", nargs="*", default=[], metavar="KEY=VALUE", help="see above")


def run(arguments: Namespace) -> int:
    from rlx.config.compose import values_of
    from rlx.config.schema import TerminalOptions
    from rlx.config.validate import check_options
    from rlx.inference.players import board_algorithm, searcher
    from rlx.inference.policy import load_policy

    path, settings = arguments.run, arguments.settings
    if path and re.match(r"[\w.]+=", path) and not Path(path).exists():
        path, settings = None, [path, *settings]
    of_env = [line for line in settings if not path and line.startswith(("env=", "env."))]
    options = check_options(TerminalOptions, values_of([line for line in settings if line not in of_env]))
    if not path:
        return _play(*_plain_search(of_env, options), int(options.you == "second"), Path("outputs"))
    policy = load_policy(path, options.seed, options.checkpoint, options.device)
    with policy.in_use():
        return _play(
            board_algorithm(policy).game, searcher(policy, options), int(options.you == "second"), policy.folder
        )


def _plain_search(overrides: list[str], options: TerminalOptions) -> tuple[Game, Search]:
    from rlx.config.compose import compose
    from rlx.config.validate import check_component, check_config
    from rlx.core.machine import usable_cores
    from rlx.envs.builtin.board import BoardTask
    from rlx.envs.task import Task
    from rlx.games.search.search import RolloutSearch
    from rlx.inference.players import effort_of

    for key in options.model_fields_set & {"seed", "checkpoint", "device"}:
        raise UsageError(f"{key} chooses among a run's policies. Name the run, or leave it out.")
    chosen = [] if any(line.startswith("env=") for line in overrides) else ["env=tic_tac_toe"]
    task = check_component(check_config(compose([*chosen, *overrides])), "env", Task)()
    if not isinstance(task, BoardTask):
        raise UsageError(f"{task.name} is no board game. Choose env=tic_tac_toe, connect_four or go.")
    return task.game, RolloutSearch(task.game, effort_of(options, _ROLLOUTS), usable_cores())


def _play(game: Game, search: Search, you: int, home: Path) -> int:
    from rlx.games.boards import Boards
    from rlx.games.drawing import diagram
    from rlx.inference.players import GameFiles

    board = Boards.new(game, [secrets.randbits(31)])
    print(f"{game.name}: you are {'XO'[you]}. Type a move, such as {game.move_names[game.actions // 2]}", end="")
    print(f"; or {'pass, ' * game.is_go}hint, undo, resign or quit.")
    if game.is_go:
        print(
            f"X is Black, and komi is {game.komi:g}. Every stone counts as alive, so capture dead ones before you pass."
        )
    try:
        while not board.is_over[0]:
            if board.get("to_play")[0] != you:
                board.play([action := _think(search, board)])
                print(f"rlx plays {game.move_names[action]}.")
                continue
            print(f"\n{diagram(board)}\n")
            if not _take_turn(search, board):
                return 0
        verdict = {1: "You win", 0: "A draw", -1: "rlx wins"}[board.results_for(you)[0]]
        score = f": {game.outcome(board.get('margin')[0])}" * game.is_go
        print(f"\n{diagram(board)}\n\n{verdict}{score}.")
    finally:
        (record,) = board.records()
        if len(record.moves):
            print(f"Saved: {GameFiles(home, game, 'play').save(0, record, ['You', 'rlx'][:: 1 - 2 * you])}")
    return 0


def _think(search: Search, board: Boards) -> int:
    analysis, game = search.analyse(board), board.game
    (visits,), (priors,), (values,) = analysis
    ranking = [action for action in analysis.ranking[0, :_CANDIDATES].tolist() if visits[action]]
    rows = [
        [game.move_names[a], f"{visits[a]:,.0f}", f"{priors[a]:.0%}", f"{(values[a] + 1) / 2:.0%}"] for a in ranking
    ]
    print(table(["move", "visits", "prior", f"{'XO'[board.get('to_play')[0]]} wins"], rows, left=[0]))
    return ranking[0]


def _take_turn(search: Search, board: Boards) -> bool:
    """Asks until the board changes. Returns False if the person leaves."""
    from rlx.games.rules import RESIGN

    while True:
        try:
            typed = input("Your move: ").strip().lower()
        except EOFError:
            typed = "quit"
        if typed == "quit":
            return False
        if typed == "hint":
            _think(search, board)
        elif typed == "undo" and board.get("ply")[0] < 2:
            print("You have no move to take back.")
        elif typed == "undo":
            board.restart(board.records()[0].moves[:-2])
            return True
        elif typed:
            try:
                board.check([action := RESIGN if typed == "resign" else board.game.action_named(typed)])
            except UsageError as error:
                print(error)
            else:
                board.play([action])
                return True
