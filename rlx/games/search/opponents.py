"""The fixed players that a trained one is measured against, by name."""

from rlx.games.boards import Player, random_player
from rlx.games.game import Game
from rlx.games.search.search import Effort, RolloutSearch


def built_in_player(name: str, game: Game, threads: int) -> Player | None:
    """`random`, or `rollouts:N` for a search with N random rollouts a move. Any other name gives None."""
    kind, _, count = name.partition(":")
    if kind == "rollouts" and count.isdecimal() and 0 < int(count) <= 1_000_000:
        return RolloutSearch(game, Effort(int(count)), threads)
    return random_player if name == "random" else None
