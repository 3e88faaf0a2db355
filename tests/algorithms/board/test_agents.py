"""AlphaGo and AlphaZero, and the commands that play them."""

import io
import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import rlx
from rlx.games.boards import Boards
from rlx.games.game import go
from rlx.games.search.search import Effort
from rlx.games.sgf import read_folder

from helpers import (
    QUICK_ALPHAGO,
    QUICK_ALPHAZERO,
    ROOT,
    advanced,
    assert_same_run,
    curve,
    lost_lines,
    needs_gnu_go,
    parts_of,
    summary,
    train,
)

GO = go(5, 7.5)


def fake_engine(game, fault):
    return "gtp:" + shlex.join([sys.executable, str(ROOT / "tests/fake_engine.py"), str(game), fault])


def alphago(*overrides):
    return train("algo=alphago", "eval.every=0", *overrides, base=QUICK_ALPHAGO).path


@pytest.fixture(scope="module")
def trained_once(tmp_path_factory):
    return alphago(f"run_dir={tmp_path_factory.mktemp('go')}/run")


@pytest.fixture
def run(trained_once):
    return Path(shutil.copytree(trained_once, "run"))


@pytest.fixture
def typing(monkeypatch):
    return lambda text: monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("latin-1"))))


def test_alphago_resumes_exactly_inside_each_stage():
    straight, stopped = alphago("log.every=4", "eval.every=8"), alphago("log.every=4", "eval.every=8", "steps=8")
    for steps in (24, 40, 56, 64):
        rlx.resume(stopped, f"steps={steps}", quiet=True)
    assert_same_run(straight, stopped)
    assert list(curve(straight, "train/value_loss")) == [52, 56, 60, 64]
    assert list(curve(straight, "train/return")) == [36, 40, 44, 48]


def test_each_stage_trains_its_own_network_and_the_pool_stays_frozen():
    algorithm = parts_of(*QUICK_ALPHAGO, "algo=alphago", "algo.pool_size=2", "algo.pool_every=4").algorithm

    def weights_at(steps):
        advanced(algorithm, steps)
        networks = [model.network for model in (algorithm.cloned, algorithm.policy, algorithm.value)]
        networks += algorithm._pool._copies
        return [network.weights.numpy().tobytes() for network in networks]

    cloned, almost, played, valued = map(weights_at, (32, 44, 48, 64))
    assert cloned[0] == cloned[1] == played[0] == valued[0] == valued[3]
    assert played[1] != cloned[1]
    assert played[1] == played[2] == valued[1] != valued[2]
    assert valued[4] == almost[1]


def test_self_play_improves_on_the_cloned_policy(cli):
    sizes = "algo.self_play={games:2000,positions:8,lr:0.01}", "env.num_envs=100", "network.channels=8"
    game = "env=connect_four", "algo.pool_every=500", "algo.value.games=1"
    base = [line for line in QUICK_ALPHAGO if not line.startswith("env.size")]
    run = train("algo=alphago", "eval.every=0", *sizes, *game, base=base).path
    assert cli("eval", run, "player=policy", "opponent=cloned", "episodes=200", "video=false")[0] == 0
    (file,) = run.rglob("match.json")
    assert json.loads(file.read_text())["low"] > 0.6


def test_records_come_from_a_folder_and_what_is_skipped_is_reported(run):
    Path("run/seed_0/wrong.sgf").write_text("(;SZ[9];B[aa])")
    cloned = alphago("algo.records.folder=run", "steps=8")
    assert "wrong.sgf: its board is 9×9" in (cloned / "seed_0/skipped.txt").read_text()
    assert "16 record(s) read, 1 skipped" in (cloned / "train.log").read_text()
    Path("run/seed_0/wrong.sgf").write_text("(;SZ[5];B[aa])")
    with pytest.raises(rlx.UsageError, match="have changed"):
        rlx.resume(cloned, "steps=16")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["algo.records.player=gtp:no-such-engine"], "no-such-engine was not found"),
        (["algo.records.player=someone"], "Choose search"),
        (["algo.records.folder=."], "no usable .sgf"),
        (["env.size=4"], "env.size=4"),
        (["env.opponent=gnugo"], "rollouts:N"),
        (["reward.scale=2"], "wins and losses"),
    ],
)
def test_a_bad_setting_is_refused_before_a_folder_is_made(overrides, message):
    with pytest.raises(rlx.UsageError, match=message):
        alphago(*overrides)
    assert not Path("outputs").exists()


def test_an_engine_that_dies_while_recording_loses_no_finished_game():
    player = "threads=1", f'algo.records.player="{fake_engine(7, "die")}"'
    with pytest.raises(rlx.UsageError, match=r"ended before it answered `genmove.*rlx resume"):
        alphago(*player, "run_dir=stopped")
    assert summary("stopped")["status"] == "interrupted"
    assert len(read_folder(Path("stopped"), GO)[0]) == 6
    Path("mended").touch()
    rlx.resume("stopped", quiet=True)
    assert_same_run(alphago(*player), Path("stopped"))


@pytest.mark.parametrize(
    ("fault", "message"),
    [("die", "ended before"), ("hang", "did not answer"), ("illegal", "C3 is illegal"), ("babble", "not speak GTP")],
)
def test_an_engine_that_fails_in_a_match_loses_no_finished_game(run, cli, fault, message):
    status, output = cli("eval", run, "player=random", f'opponent="{fake_engine(3, fault)}"', "episodes=4", "timeout=3")
    assert status == 2
    assert message in output
    assert "2 won, 0 drawn, 0 lost" in output
    assert len(read_folder(run / "seed_0/games", GO)[0]) == 2


def test_a_resignation_is_a_win_and_another_run_can_be_the_opponent(run, cli):
    status, output = cli("eval", run, f'opponent="{fake_engine(0, "resign")}"', "episodes=2")
    assert (status, output.count("+R"), "Elo:       +∞" in output) == (0, 2, True)
    assert cli("eval", run, f"opponent={run}/seed_0", "episodes=2", "simulations=2")[0] == 0
    assert "Choose search, policy, cloned" in cli("eval", run, "opponent=nobody")[1]


@needs_gnu_go
def test_its_gtp_engine_plays_whole_games_against_gnu_go(run, cli):
    engine = "gtp:" + shlex.join([sys.executable, "-m", "rlx", "gtp", str(run)])
    status, output = cli("eval", run, f'player="{engine}"', "opponent=gnugo:1", "episodes=2", "video=false")
    assert status == 0, output
    (folder,) = run.glob("seed_0/games/gtp-*")
    assert [(record.moves[-2:] >> 1).tolist() for record in read_folder(folder, GO)[0]] == [[25, 25]] * 2


def test_gtp_answers_every_line(run, cli, typing):
    talk = [
        ("1 protocol_version\r", "=1 2"),
        ("\t# Nothing.\n\nknown_command genmove # yes", "= true"),
        ("boardsize 19", "? unacceptable size"),
        ("boardsize five", "? syntax error: 'five' is not a number"),
        ("komi nan", "? syntax error: 'nan' is not a number"),
        ("7 \xff\xfe", "?7 unknown command"),
        ("serve", "? unknown command"),
        ("play b", "? syntax error: play takes colour and vertex"),
        ("play red a1", "? syntax error: 'red' is not a colour"),
        ("undo", "? cannot undo"),
        ("set_free_handicap b2 d4", "= "),
        ("play WHITE b2", "? illegal move"),
        ("play w c3", "= "),
        ("komi 0.5", "= "),
        ("final_score", "= B+0.5"),
        ("play w a1", "= "),
        ("undo", "= "),
        ("play b pass", "= "),
        ("play w PASS", "= "),
        ("play b a1", "= "),
        ("quit\nname", "= "),
    ]
    typing("\n".join(line for line, _ in talk))
    status, output = cli("gtp", run)
    assert (status, output.split("\n\n")[:-1]) == (0, [answer for _, answer in talk])


def test_gtp_keeps_each_game_that_it_moved_in(run, cli, typing):
    typing("play b a1\nclear_board\nset_free_handicap b2 d4\ngenmove w\nplay b pass\nclear_board\ngenmove b\n")
    assert "?" not in cli("gtp", run)[1]
    records, _ = read_folder(run / "seed_0/games", GO)
    assert [(record.given, len(record.moves)) for record in records] == [(2, 4), (0, 1)]


def test_a_person_sees_the_candidates_is_told_of_bad_moves_and_keeps_the_game(run, cli, typing):
    typing("c3\nC3\nz9\nhint\nundo\nundo\nb2\nresign\n")
    status, output = cli("play", run)
    assert status == 0
    for text in ("visits", "O wins", "X wins", "C3 is illegal", "'z9' is not a move", "no move to", "rlx wins: W+R"):
        assert text in output
    (file,) = run.glob("seed_0/games/play_*/game_001.sgf")
    assert ";B[bd];W[" in file.read_text()


def test_with_no_run_plain_search_punishes_a_blunder(cli, typing):
    typing("a2\nc2\nb1\nb3\na1\nc1\na3\nc3\n")
    status, output = cli("play", "simulations=2000")
    assert (status, "rlx wins" in output) == (0, True)
    assert len(list(Path("outputs/games").glob("play_*/game_001.txt"))) == 1
    assert "no board game" in cli("play", "env=cartpole")[1]


def test_only_a_run_that_searches_can_be_played(cli):
    run = train("algo=ppo", "env=tic_tac_toe", "steps=64", "env.num_envs=4", base=["eval.every=0", "device=cpu"]).path
    assert "algo=alphago or algo=alphazero" in cli("play", run)[1]
    assert "env=go" in cli("train", "algo=alphazero")[1]
    assert "GTP is for Go" in cli("gtp", train("algo=alphazero", "steps=8", base=QUICK_ALPHAZERO).path)[1]


def test_the_simple_search_rolls_out_with_the_policy_network():
    algorithm = parts_of(*QUICK_ALPHAGO, "algo=alphago", "algo.simple_search=true").algorithm
    analysis = algorithm.searcher(0, Effort(6)).analyse(Boards.new(GO, [0]))
    assert analysis.visits.sum() == 6
    assert set(np.abs(analysis.values[analysis.visits == 1])) == {0.5}  # Half a result, and half no value yet.


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_alphazero_loses_no_line_of_tic_tac_toe(seed):
    run = rlx.train("algo=alphazero", "env=tic_tac_toe", f"seed={seed}", quiet=True).path
    algorithm = rlx.load_policy(run).parts.algorithm
    assert lost_lines(algorithm.game, algorithm.searcher(0, Effort(32), reuses=False))[0] == 0
