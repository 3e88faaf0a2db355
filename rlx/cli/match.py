"""What `rlx eval` shows of a match."""

from typing import Any

from rlx.config.schema import MatchOptions
from rlx.config.validate import check_options
from rlx.evaluation.matches import Played, elo_difference, win_rate
from rlx.inference.match import Match
from rlx.inference.policy import Policy

_VERDICTS = {1: "won", 0: "drawn", -1: "lost"}


def report_match(policy: Policy, values: dict[str, Any]) -> None:
    options = check_options(MatchOptions, values)
    match = Match(policy, options)
    game, effort = match.game, match.effort

    def tell(played: Played) -> None:
        verdict, score = _VERDICTS[int(played.result)], f", {game.outcome(played.record.margin)}" * game.is_go
        print(f"Game {played.number + 1}: {verdict} as {game.sides[played.colour]}{score}", flush=True)

    spent = f"{effort.seconds:g} s" if effort.seconds else f"{effort.simulations:,} simulations"
    print(
        f"Seed {policy.seed}, {policy.which} policy (step {policy.step:,}): {options.player} against {match.opponent}"
    )
    try:
        match.play(tell)
    finally:  # If an engine fails or the user stops it, the finished games still count.
        if results := [played.result for played in match.games]:
            rate, low, high = rates = win_rate(results)
            elo, elo_low, elo_high = (f"{elo_difference(one):+.0f}".replace("inf", "∞") for one in rates)
            print(f"Games:     {', '.join(f'{results.count(result)} {word}' for result, word in _VERDICTS.items())}")
            print(f"Win rate:  {rate:.1%}, 95% interval [{low:.1%}, {high:.1%}]")
            print(f"Elo:       {elo}, 95% interval [{elo_low}, {elo_high}]")
            if "search" in (options.player, match.opponent):
                print(f"Search:    {spent} a move")
            if (distinct := len({played.record.moves.tobytes() for played in match.games})) < len(results):
                print(f"Repeats:   only {distinct} of the games differ")
            print(f"Saved:     {match.files.folder}")
    if options.video:
        print(f"Video:     {match.record_video()}")
