"""A board-game run as a player, and the players that it can meet."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from rlx.algorithms.board.base import BoardAlgorithm
from rlx.config.schema import MatchOptions, SearchOptions
from rlx.core.errors import UsageError
from rlx.games.boards import Player
from rlx.games.engine import Engine, engine_command
from rlx.games.game import Game, Record
from rlx.games.search.opponents import built_in_player
from rlx.games.search.search import Effort, Search
from rlx.games.sgf import to_sgf
from rlx.inference.policy import Policy, load_policy
from rlx.run.storage.archive import replacing
from rlx.run.storage.folder import RunFolder, create_dated_folder


def board_algorithm(policy: Policy) -> BoardAlgorithm:
    if not isinstance(policy.parts.algorithm, BoardAlgorithm):
        name = policy.parts.config.names["algo"]
        raise UsageError(f"This needs a run of algo=alphago or algo=alphazero, and that one is of algo={name}.")
    return policy.parts.algorithm


def effort_of(options: SearchOptions, usual_simulations: int) -> Effort:
    if options.simulations and options.seconds:
        raise UsageError("Give the search simulations=… or seconds=…, not both.")
    return Effort(options.simulations or usual_simulations, options.seconds)


def searcher(policy: Policy, options: SearchOptions) -> Search:
    algorithm = board_algorithm(policy)
    return algorithm.searcher(0, effort_of(options, algorithm.play_simulations))


def player_named(key: str, name: str, policy: Policy, options: MatchOptions, exits: ExitStack) -> Player:
    """An engine that it starts is ended by `exits`."""
    algorithm = board_algorithm(policy)
    game, bare = algorithm.game, algorithm.bare_policies()
    if name == "search":
        return searcher(policy, options)
    if name in bare:
        return bare[name].predictor(0, options.temperature).move
    if player := built_in_player(name, game, int(policy.parts.config.threads)):
        return player
    if command := engine_command(name):
        return exits.enter_context(closing(Engine(command, game, options.timeout)))
    if any(RunFolder(path).config_file.exists() for path in (Path(name), Path(name).parent)) and Path(name).is_dir():
        other = load_policy(name, device=options.device)
        if board_algorithm(other).game != game:
            raise UsageError(f"{name} was trained on another game, size or komi than this run's {game.name}.")
        return searcher(other, options)
    raise UsageError(
        f"Unknown {key}={name}. Choose search, {', '.join(bare)}, random, rollouts:N, gnugo:LEVEL, gtp:COMMAND, "
        "or the folder of another run."
    )


class GameFiles:
    """A new folder under `home`, made when the first game is saved. Go is written as SGF, the others as moves."""

    def __init__(self, home: Path, game: Game, name: str) -> None:
        self._home, self._name, self._game = home / "games", name, game
        self.folder: Path | None = None

    def save(self, number: int, record: Record, names: Sequence[str], komi: float | None = None) -> Path:
        """`names` are Black's and White's."""
        game = self._game if komi is None else replace(self._game, komi=komi)
        self._home.mkdir(parents=True, exist_ok=True)
        self.folder = self.folder or create_dated_folder(self._home, self._name)
        path = self.folder / f"game_{number + 1:03}.{'sgf' if game.is_go else 'txt'}"
        with replacing(path) as file:
            file.write((to_sgf if game.is_go else _to_text)(record, game, *names))
        return path


def _to_text(record: Record, game: Game, black: str, white: str) -> bytes:
    moves = " ".join(game.move_names[move >> 1] for move in record.moves)
    return f"X: {black}\nO: {white}\nResult: {game.outcome(record.margin)}\nMoves: {moves}\n".encode()
