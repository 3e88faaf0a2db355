"""Go records as SGF files."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from sgfmill import sgf, sgf_grammar

from rlx.core.errors import UsageError
from rlx.games.board import BLACK, EMPTY, WHITE
from rlx.games.boards import Boards, IllegalMove
from rlx.games.game import Game, Record

_COLOURS = "bw"
_CHARSET = re.compile(rb"CA\s*\[\s*([\w-]+)\s*\]")
_DOUBTFUL_BRACKET = re.compile(rb"(?<=[\x80-\xff])\\*\]")
_AFTER_A_VALUE = re.compile(
    rb"""[\s;(]*+
    (?: \) [^][]* \Z                          # The end of the last game.
      | (?: \) [^][]* \( \s* ; [\s;()]* )?    # Or perhaps another variation or game,
        (?! [BW] \[ \w* \\ )                  # and, unless it is a move that a comment quotes,
        [A-Za-z]* \s* \[                      # the next value.
    )""",
    re.VERBOSE,
)


def read_folder(folder: Path, game: Game) -> tuple[list[Record], list[str]]:
    """The main line of each game in the folder and below it, and a line on each one that was skipped."""
    if not folder.is_dir():
        raise UsageError(f"{folder} is not a folder. Records are read from the .sgf files in one.")
    records: list[Record] = []
    skipped, board = [], Boards.new(game, [0])
    for file in sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".sgf" and not path.is_dir()):
        try:
            trees = _parse(file.read_bytes())
        except (OSError, ValueError, LookupError) as error:
            skipped.append(f"{file}: {error}")
            continue
        for number, tree in enumerate(trees, 1):
            try:
                records += _records_of(sgf.Sgf_game.from_coarse_game_tree(tree, "utf-8"), board)
            except (ValueError, IllegalMove) as error:
                cause = str(error).rstrip(".") or "a move or a stone is not on the board"
                skipped.append(f"{file}{f', game {number}' * (len(trees) > 1)}: {cause}")
    return records, skipped


def _parse(content: bytes) -> list[Any]:
    # In Shift JIS, GBK and Big5, a character's second byte can look like a bracket or a backslash.
    declared = {name.decode().lower() for name in _CHARSET.findall(content)} or {"utf-8"}
    if len(declared) == 1:
        with suppress(UnicodeDecodeError):
            return sgf_grammar.parse_sgf_collection(content.decode(declared.pop()).encode())

    # The encoding is unknown, so the syntax after such a bracket says whether it ends a value. No text is used.
    def settle(bracket: re.Match[bytes]) -> bytes:
        return b"]" if _AFTER_A_VALUE.match(content, bracket.end()) else b""

    return sgf_grammar.parse_sgf_collection(_DOUBTFUL_BRACKET.sub(settle, content).decode("latin-1").encode())


def _records_of(tree: sgf.Sgf_game, board: Boards) -> list[Record]:
    game, root = board.game, tree.get_root()
    if root.has_property("GM") and root.get("GM") != 1:
        raise ValueError("it is not a game of Go")
    if tree.get_size() != game.rows:
        raise ValueError(f"its board is {tree.get_size()}×{tree.get_size()}, and env.size is {game.rows}")
    records = [record for record in _stretches(tree, board) if len(record.moves) > record.given]
    if not records:
        raise ValueError("it has no moves")
    has_handicap = root.has_property("HA") and root.get_raw("HA").strip() not in (b"", b"0", b"1")
    if has_handicap and records[0].moves[0] & 1 == WHITE:
        raise ValueError("it has a handicap, but does not say where the stones are")
    return records


def _stretches(tree: sgf.Sgf_game, board: Boards) -> Iterator[Record]:
    """Stones that are set up in the middle of a game start a new record."""
    game, given = board.game, 0
    moves: list[int] = []
    for node in tree.get_main_sequence():
        if node.has_setup_stones():
            board.restart(np.array(moves))
            yield Record(np.array(moves, np.int16), given)
            stones = board.stones[0]
            for stone, points in zip((BLACK, WHITE, EMPTY), node.get_setup_stones(), strict=True):
                for point in points:
                    stones[point] = stone
            moves = [2 * cell + stone for cell, stone in enumerate(stones.ravel().tolist()) if stone != EMPTY]
            given = len(moves)
            board.restart(np.array(moves))
            if not np.array_equal(board.stones[0], stones):
                raise ValueError("it sets up stones that have no liberty")
        colour, point = node.get_move()
        if colour:
            action = game.cells if point is None else point[0] * game.columns + point[1]
            moves.append(2 * action + _COLOURS.index(colour))
    board.restart(np.array(moves))
    yield Record(np.array(moves, np.int16), given)


def to_sgf(record: Record, game: Game, black: str, white: str) -> bytes:
    tree, board = sgf.Sgf_game(game.rows), Boards.new(game, [0])
    root = tree.get_root()
    for name, value in {"KM": game.komi, "RU": "Chinese", "PB": black, "PW": white}.items():
        root.set(name, value)
    if not np.isnan(record.margin):
        root.set("RE", game.outcome(record.margin))
    board.restart(record.moves[: record.given])
    root.set_setup_stones(*(list(map(tuple, np.argwhere(board.stones[0] == c).tolist())) for c in (BLACK, WHITE)))
    for move in record.moves[record.given :].tolist():
        action, colour = divmod(move, 2)
        tree.extend_main_sequence().set_move(
            _COLOURS[colour], divmod(action, game.columns) if action < game.cells else None
        )
    return tree.serialise()
