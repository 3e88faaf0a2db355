import numpy as np
import pytest

from rlx.algorithms.board.positions import Positions
from rlx.evaluation.matches import elo_difference, play_match, win_rate
from rlx.games.boards import Boards, play_out, random_player
from rlx.games.game import CONNECT_FOUR, TIC_TAC_TOE, go
from rlx.games.rules import play
from rlx.games.search.features import WEIGHTS_SHAPE, mark_changed
from rlx.games.search.rollouts import NOW, fit_each, roll_out_each, weigh_moves
from rlx.games.search.search import Effort, GuidedSearch, RolloutSearch

from helpers import board_after


def knows_nothing(leaves):
    return np.ones((len(leaves), leaves.game.actions), np.float32), np.zeros(len(leaves))


@pytest.mark.parametrize(
    "make",
    [
        lambda game: RolloutSearch(game, Effort(2_000)),
        lambda game: GuidedSearch(game, Effort(2_000), 1.5, knows_nothing),
    ],
)
@pytest.mark.parametrize(
    ("game", "moves", "best"),
    [
        (CONNECT_FOUR, "1 2 1 2 1 2", {"1"}),  # A win comes before a block.
        (CONNECT_FOUR, "1 2 1 2 1", {"1"}),
        (CONNECT_FOUR, "3 3 4 4", {"2", "5"}),  # Three, open at both ends.
        (TIC_TAC_TOE, "A1 B2 C3", {"A2", "B1", "B3", "C2"}),  # A corner loses.
    ],
)
def test_search_finds_the_forced_move(make, game, moves, best):
    assert game.move_names[make(game)(board_after(game, moves))[0]] in best


def test_visits_follow_the_selection_rule():
    priors, values = np.array([0.05, 0.5, 0.1, 0.05, 0.1, 0.15, 0.05]), np.array([0.3, -0.2, 0, 0.1, 0.25, -0.4, 0.2])

    def guide(leaves):
        """Every position is worth to the first player what its first move is."""
        first = np.where(leaves.get("ply"), values[leaves.get("moves")[:, 0] >> 1], 0)
        return np.tile(priors, (len(leaves), 1)).astype("f4"), first * (1 - 2 * leaves.get("to_play"))

    for is_simple in (False, True):
        visits = np.zeros(7)
        for done in range(40):
            untried = 0 if is_simple else visits @ values / (done + 1)
            bonus = 2 * priors * (1 if is_simple else max(done, 1) ** 0.5) / (1 + visits)
            visits[np.argmax(np.where(visits, values, untried) + bonus)] += 1
        found = GuidedSearch(CONNECT_FOUR, Effort(40), 2, guide, is_simple=is_simple).analyse(board_after(CONNECT_FOUR))
        assert found.visits[0].tolist() == visits.tolist()
        np.testing.assert_allclose(found.values[0], values * (visits > 0), atol=1e-5)


def test_a_leaf_mixes_its_value_with_its_rollout():
    def guide(leaves):
        return knows_nothing(leaves)[0], np.full(len(leaves), 0.2)

    search = GuidedSearch(CONNECT_FOUR, Effort(1), 1, guide, lambda leaves: np.ones(len(leaves)), mix=0.25)
    assert search.analyse(board_after(CONNECT_FOUR)).values.sum() == pytest.approx(-(0.75 * 0.2 + 0.25))


def test_the_simple_search_draws_replies_and_so_expects_a_win_to_be_missed():
    board = board_after(CONNECT_FOUR, "1 2 1 3 1")  # Any move but the first lets X win, with one reply in seven.
    full, simple = (GuidedSearch(CONNECT_FOUR, Effort(2_000), c, knows_nothing, is_simple=c > 9) for c in (9, 900))
    assert full.analyse(board).values[0, 1:].max() < -0.3 < simple.analyse(board).values[0, 1:].min()


def test_the_tree_below_the_moves_played_is_kept_and_no_other():
    search, board = GuidedSearch(CONNECT_FOUR, Effort(400), 1.5, knows_nothing), board_after(CONNECT_FOUR)
    earlier = search.analyse(board).visits[0]
    board.play([3])
    assert search.analyse(board).visits.sum() == pytest.approx(400 + earlier[3] - 1, abs=1)
    board.restart(np.array([2 * 4]))
    assert search.analyse(board).visits.sum() == 400


def test_a_game_is_searched_the_same_alone_as_among_others_on_threads():
    game = go(5, 0.5)
    together = RolloutSearch(game, Effort(50), threads=2).analyse(Boards.new(game, [1, 2, 3]))
    assert np.array_equal(together.visits[2], RolloutSearch(game, Effort(50)).analyse(Boards.new(game, [3])).visits[0])
    assert not np.array_equal(together.visits[1], together.visits[2])


@pytest.mark.parametrize("game", [go(9, 7.5), CONNECT_FOUR])
def test_the_odds_that_a_rollout_keeps_equal_those_computed_afresh(game):
    factors = np.random.default_rng(0).lognormal(size=WEIGHTS_SHAPE).astype(np.float32)
    for seed in range(10):
        kept = Boards.new(game, [seed])
        mark_changed(board := kept.array[0], True)
        while not board["is_over"]:
            mark_changed(fresh := kept.array.copy()[0], True)
            count = board["open_count"]
            assert weigh_moves(board, factors) == weigh_moves(fresh, factors)
            assert np.array_equal(board["odds"][NOW, :count], fresh["odds"][NOW, :count])
            play(board, int(board["point_of"][random_player(kept)[0]]))
            mark_changed(board, bool(board["last"] and board["open_count"] >= count))


def test_the_rollout_policy_learns_from_a_search_to_take_a_win():
    play_out(games := Boards.new(CONNECT_FOUR, np.arange(100)), RolloutSearch(CONNECT_FOUR, Effort(100)))
    (positions := Positions()).add(games.records())
    factors, wins = np.ones(WEIGHTS_SHAPE, np.float32), []
    for lr in (0.0, 0.1):
        for boards, actions, _ in positions.in_batches(positions.examples, CONNECT_FOUR):
            fit_each(boards.array, boards.rows, actions, factors, lr)
        (boards := Boards.new(CONNECT_FOUR, np.arange(200))).restart(
            board_after(CONNECT_FOUR, "1 2 1 3 1 7").records()[0].moves
        )
        roll_out_each(boards.array, boards.rows, factors, np.empty(200))
        wins.append(np.mean(boards.get("ply") == 7))
    assert wins[0] < 0.25 < 0.75 < wins[1]


def test_a_window_drops_whole_old_games_and_gives_each_mover_its_own_result():
    first, second = (board_after(TIC_TAC_TOE, moves).records()[0] for moves in ("A1 B1 A2 B2 A3", "A1 B1 A2 B2 C3 B3"))
    (positions := Positions(8)).add([first, first, second._replace(given=2)])
    assert [len(record.moves) for record in positions.records()] == [5, 6]
    ((boards, actions, results),) = positions.in_batches(positions.examples, TIC_TAC_TOE)
    assert results.tolist() == [1, -1, 1, -1, 1, -1, 1, -1, 1]
    assert boards.get("ply").tolist() == [0, 1, 2, 3, 4, 2, 3, 4, 5]
    assert TIC_TAC_TOE.move_names[actions[-1]] == "B3"


def test_a_match_alternates_colours_and_credits_the_right_player():
    search = RolloutSearch(CONNECT_FOUR, Effort(500))
    games = sorted(play_match(CONNECT_FOUR, search, random_player, np.arange(7), at_once=3))
    assert [played.result for played in games] == [1] * 7
    assert [played.record.margin for played in games] == [1, -1, 1, -1, 1, -1, 1]


def test_the_win_rate_has_wilsons_interval_and_an_elo_difference():
    assert win_rate([1] * 7 + [0] * 2 + [-1]) == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert win_rate([1] * 10) == pytest.approx((1, 0.7225, 1), abs=1e-4)
    assert [elo_difference(rate) for rate in (0, 0.5, 10 / 11, 1)] == pytest.approx([-np.inf, 0, 400, np.inf])


@pytest.mark.parametrize(
    ("moves", "best", "value"), [("3 3 4 4", {1, 4}, 1), ("1 2 1 3 1", {0}, None), ("3 3 4 4 5", None, -1)]
)
def test_a_proven_result_decides_the_move_whatever_the_network_says(moves, best, value):
    def misleading(leaves):
        return np.tile(np.float32([1, 1, 9, 9, 1, 9, 9]), (len(leaves), 1)), np.zeros(len(leaves))

    found = GuidedSearch(CONNECT_FOUR, Effort(400), 3, misleading, proves=True).analyse(
        board_after(CONNECT_FOUR, moves)
    )
    (tried,) = np.nonzero(found.visits[0])
    assert set(tried.tolist()) <= (best or set(range(7)))
    assert value is None or set(found.values[0, tried]) == {value}
