"""Be a Go engine: answer the Go Text Protocol on standard input, so that a Go program can load the run.

example, as the engine's command in Sabaki or GoGui:
  rlx gtp outputs/go_alphago_20270102-120000 seconds=2

settings:
  simulations of the search, for each move (default: the run's algo.play_simulations)
  seconds     for each move, instead
  seed        which of the run's seeds (default: the first)
  checkpoint  last (default) or best
  device      cpu (default), cuda, …
"""

import secrets
import sys
from argparse import ArgumentParser, Namespace

from rlx.cli.arguments import add_run_and_settings
from rlx.core.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    add_run_and_settings(parser, "the folder of a run on Go, or of one of its seeds")


def run(arguments: Namespace) -> int:
    from rlx.config.compose import values_of
    from rlx.config.schema import SearchOptions
    from rlx.config.validate import check_options
    from rlx.games.game import Record
    from rlx.inference.gtp import GtpSession
    from rlx.inference.players import GameFiles, board_algorithm, searcher
    from rlx.inference.policy import load_policy

    options = check_options(SearchOptions, values_of(arguments.settings))
    policy = load_policy(arguments.run, options.seed, options.checkpoint, options.device)
    game = board_algorithm(policy).game
    files = GameFiles(policy.folder, game, "gtp")
    if not game.is_go:
        raise UsageError(f"GTP is for Go, and this run plays {game.name}. Try rlx play.")

    def keep(number: int, record: Record, komi: float) -> None:
        try:
            files.save(number, record, ["Black", "White"], komi)
        except OSError as error:  # The program on the other side has the game too, so play goes on.
            print(f"rlx: The game was not saved: {error}", file=sys.stderr)

    session = GtpSession(game, searcher(policy, options), secrets.randbits(31), keep)
    with policy.in_use():
        for answer in session.serve(line.decode(errors="replace") for line in sys.stdin.buffer):
            print(answer, end="", flush=True)
    return 0
