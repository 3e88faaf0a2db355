"""The rules, against OpenSpiel and GNU Go, and the SGF files that servers write."""

from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
import pyspiel
import pytest

from rlx.games.boards import Boards, IllegalMove, play_out, random_player
from rlx.games.engine import Engine, engine_command
from rlx.games.game import CONNECT_FOUR, TIC_TAC_TOE, go
from rlx.games.sgf import read_folder, to_sgf

from helpers import board_after, needs_gnu_go

GO = go(5, 0.5)
GAMES = {
    "tic_tac_toe": TIC_TAC_TOE,
    "connect_four": CONNECT_FOUR,
    "go(board_size=5,komi=0.5,max_game_length=75)": GO,
    "go(board_size=9,komi=7.0,max_game_length=243)": go(9, 7),
    "go(board_size=19,komi=7.5,max_game_length=1083)": go(19, 7.5),
}


def any_legal_move(boards):
    return boards.sample(boards.legal())


@pytest.mark.parametrize("squares", [4_000, pytest.param(250_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", GAMES)
def test_the_rules_agree_with_open_spiel_at_every_move(name, squares):
    game, oracle, superkos = GAMES[name], pyspiel.load_game(name), 0
    boards = Boards.new(game, np.arange(min(squares // game.cells, 5_000)))
    states, seen = [oracle.new_initial_state() for _ in boards.rows], [set() for _ in boards.rows]
    while len(boards):
        actions = any_legal_move(boards)
        for row, legal, action in zip(boards.rows, boards.legal(), actions, strict=True):
            state = states[row]
            seen[row].add(stones_of(state))
            ours, theirs = set(np.flatnonzero(legal).tolist()), set(state.legal_actions())
            assert ours <= theirs
            # OpenSpiel lets a position repeat, and calls the game drawn.
            assert all(stones_of(state.child(extra)) in seen[row] for extra in theirs - ours)
            superkos += len(theirs - ours)
            state.apply_action(action)
            assert action == game.cells or stones_of(state) not in seen[row]
        boards.play(actions)
        assert boards.is_over.tolist() == [states[row].is_terminal() for row in boards.rows]
        ended, boards = boards[boards.is_over], boards[~boards.is_over]
        assert ended.results_for(0).tolist() == [states[row].returns()[0] for row in ended.rows]
    assert superkos > 0 or game != GO


def stones_of(state):
    text = str(state)
    return text.partition("\n\n")[2] or text


@needs_gnu_go
@pytest.mark.parametrize("count", [3, pytest.param(100, marks=pytest.mark.slow)])
@pytest.mark.parametrize("game", [GO, go(9, 7.5)])
def test_legal_moves_and_scores_agree_with_gnu_go(game, count):
    with closing(Engine(engine_command("gnugo:1"), game, 60)) as engine:
        for seed in range(count):
            board = Boards.new(game, [seed])
            while not board.is_over[0]:
                engine.show(board)
                ours = {game.move_names[action] for action in np.flatnonzero(board.legal()[0, :-1])}
                assert ours == set(engine.ask(f"all_legal {'bw'[board.get('to_play')[0]]}").split())
                board.play(random_player(board))
            engine.show(board)
            # rlx counts every stone as alive. Random play leaves a dead one only behind a ko.
            if not engine.ask("final_status_list dead"):
                assert engine.ask("final_score") == game.outcome(board.get("margin")[0])
            else:
                assert (~board.legal()[0, :-1] & (board.stones.ravel() == 2)).any()


def test_an_illegal_move_is_named_with_its_reason():
    ko = board_after(GO, "B1 C1 A2 D2 B3 C3 C2 B2")
    for board, move, reason in [
        (ko, "C2", "repeats"),
        (ko, "B2", "stone there"),
        (board_after(GO, "E5 A2 E4 B1"), "A1", "suicide"),
        (board_after(CONNECT_FOUR, "1 1 1 1 1 1"), "1", "full"),
    ]:
        with pytest.raises(IllegalMove, match=f"{move} is illegal.*{reason}"):
            board.check([board.game.action_named(move)])


def test_area_counts_stones_and_the_points_that_only_they_reach():
    walls = board_after(GO, "B1 D1 B2 D2 B3 D3 B4 D4 B5 D5 C1 pass pass")
    assert walls.get("margin").tolist() == [11 - 10 - 0.5]
    assert walls.is_over.all()


def test_the_planes_hold_eight_positions_and_the_turn():
    board, earlier = Boards.new(GO, [3]), []
    while not board.is_over[0]:
        earlier.insert(0, board.stones[0])
        mover, (planes,) = board.get("to_play")[0], board.planes()
        expected = [stones == colour for stones in earlier[:8] for colour in (mover, 1 - mover)]
        assert np.array_equal(planes[: len(expected)], expected)
        assert not planes[len(expected) : 16].any()
        assert (planes[16] == (mover == 0)).all()
        board.play(random_player(board))


@pytest.mark.parametrize("game", [GO, CONNECT_FOUR, TIC_TAC_TOE])
def test_turning_a_board_is_the_same_as_playing_the_turned_game(game):
    play_out(board := Boards.new(game, [1]), random_player)
    moves, turned = board.records()[0].moves, Boards.new(game, [0])
    for symmetry, actions in enumerate(game.turned_actions):
        turned.restart(2 * np.argsort(actions)[moves >> 1] + (moves & 1))
        assert np.array_equal(turned.planes(), board.planes(np.array([symmetry])))
    assert len(np.unique(game.symmetries, axis=0)) == (2 if game.has_gravity else 8)


def read(**files):
    for name, content in files.items():
        Path(name.replace("_", ".")).write_bytes(content if isinstance(content, bytes) else content.encode())
    records, skipped = read_folder(Path(), GO)
    return [
        (record.given, " ".join(f"{'bw'[m & 1]}{GO.move_names[m >> 1]}" for m in record.moves)) for record in records
    ], skipped


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("(;SZ[5];B[aa](;W[bb];B[cc])(;W[dd]))", [(0, "bA5 wB4 bC3")]),
        ("(;SZ[5];B[aa];W[];B[tt];W[bb])", [(0, "bA5 wpass bpass wB4")]),
        ("(;SZ[5]HA[2]AB[bb][dd];W[cc])", [(2, "bD2 bB4 wC3")]),
        ("(;SZ[5]HA[2];B[bb];B[dd];W[cc])", [(0, "bB4 bD2 wC3")]),
        ("(;SZ[5]AB[ae:be]AW[ee];B[cc];AE[ae];W[aa])", [(3, "bA1 bB1 wE1 bC3"), (3, "bB1 wE1 bC3 wA5")]),
        ("(;SZ[5];B[aa])\r\n\r\n(;SZ[5];B[bb])\r\n", [(0, "bA5"), (0, "bB4")]),
        ("\ufeffFrom: a server\n(;FF[3]SiZe[5]\n;Black[aa]\n)", [(0, "bA5")]),
        # The second byte of each of these characters is a backslash.
        ("(;CA[Shift_JIS]SZ[5]PB[能];B[aa])".encode("shift_jis"), [(0, "bA5")]),
        ("(;CA[Big5]SZ[5]PB[許];B[aa])".encode("big5"), [(0, "bA5")]),
        ("(;CA[GB2312]SZ[5]PB[誠];B[aa])".encode("gbk"), [(0, "bA5")]),
        ("(;SZ[5]PB[이세돌];B[aa])".encode("euc_kr"), [(0, "bA5")]),
        ("(;CA[UTF-8]SZ[5]PB[Zoë];B[aa])".encode("latin-1"), [(0, "bA5")]),
    ],
)
def test_records_are_read_as_servers_write_them(content, expected):
    assert read(game_SGF=content) == (expected, [])


@pytest.mark.parametrize("header", ["", "CA[UTF-8]"])
@pytest.mark.parametrize(
    ("encoding", "characters"),
    # The second bytes of the first three are a backslash, ] and [.
    [("shift_jis", "表評ーあ"), ("gbk", "誠誡誟棋"), ("big5", "功包加棋"), ("utf-8", "表é"), ("latin-1", "éü")],
)
def test_text_in_an_undeclared_encoding_changes_no_move(header, encoding, characters):
    texts = ["@", "@@", "(@)", "@) b", "@; b", r"[@\]", r"([@\]) b", r"@\\", r"[@\] [3d\]", r"[@\];W[dd\] is better"]
    template = "(;SZ[5]PB[#]" + header + "PW[#];B[aa]C[#]\n;W[bb]LB[aa:#][bb:#](;N[#]B[cc]C[#])(;B[dd]C[#]))\n"
    for character, text in product(characters, texts):
        content = 2 * template.replace("#", text.replace("@", character))
        assert read(game_sgf=content.encode(encoding)) == (2 * [(0, "bA5 wB4 bC3")], []), content


@pytest.mark.parametrize(("header", "encoding"), [("", "utf-8"), ("CA[ISO-8859-1]", "latin-1")])
def test_an_escape_in_a_known_encoding_is_always_an_escape(header, encoding):
    assert read(game_sgf=rf"(;SZ[5]{header};B[aa]C[é\];W[bb])".encode(encoding)) == ([(0, "bA5")], [])


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("(;B[aa])", "19×19"),
        ("(;SZ[5];B[aa];W[aa])", "White A5 is illegal"),
        ("(;SZ[5];B[zz])", "not on the board"),
        ("(;SZ[5];B[aa]", "unexpected end"),
        ("", "no SGF data"),
        ("(;SZ[5])", "no moves"),
        ("(;GM[2]SZ[5];B[aa])", "not a game of Go"),
        ("(;SZ[5]HA[2];W[aa])", "handicap"),
        ("(;SZ[5]AB[aa]AW[ab][ba];B[cc])", "no liberty"),
        ("(;SZ[5]" + ";B[]" * 76 + ")", "75 moves"),
    ],
)
def test_a_bad_record_is_skipped_with_its_file_and_reason(content, reason):
    records, (line,) = read(bad_sgf=content, good_sgf="(;SZ[5];B[aa])")
    assert records == [(0, "bA5")]
    assert line.startswith("bad.sgf: ")
    assert reason in line


def test_a_saved_game_reads_back_the_same():
    (record,) = board_after(GO, "A1 B2 C3 pass pass").records()
    content = to_sgf(record._replace(given=2), GO, "a]b", "ü")
    assert read(game_sgf=content) == ([(2, "bA1 wB2 bC3 wpass bpass")], [])
    assert b"RE[B+0.5]" in content


@pytest.mark.parametrize(
    ("platform", "command", "words"),
    [
        ("linux", r"C:\go\katago.exe -model D:\nets\b18.gz", [r"C:\go\katago.exe", "-model", r"D:\nets\b18.gz"]),
        ("win32", r'"\\server\my go\go.exe" nets\#1', [r"\\server\my go\go.exe", r"nets\#1"]),
        ("linux", r"/my\ go/pachi -t '= 5'", ["/my go/pachi", "-t", "= 5"]),
    ],
)
def test_a_windows_path_to_an_engine_keeps_its_backslashes(platform, command, words, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", platform)
        found = engine_command(f"gtp:{command}")
    assert found == words
