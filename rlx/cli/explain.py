"""Work through a small example, term by term.

topics:
  update  single updates of TD, SARSA or Q-learning; by default, the TD update of a trip
  bias    a bias that is equal over actions changes no choice, and an uneven one does

examples:
  rlx explain update
  rlx explain update algo=sarsa env=cliff_walking --after 2000 --updates 3
  rlx explain bias env=taxi --size 5

The settings are those of rlx train. Nothing is written to disk.
"""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rlx.core.errors import UsageError

_DEFAULTS = {
    "update": ("algo=q_learning", "env=trip", "env.num_envs=1"),
    "bias": ("algo=q_learning", "env=gridworld"),
}
_MOST_UPDATES = 1_000_000


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("topic", choices=_DEFAULTS)
    add("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="a config group's option, or a setting")
    add("--updates", type=int, default=4, metavar="N", help="update: how many to show (default: 4)")
    add("--after", type=int, default=0, metavar="N", help="update: how many to make first, in silence")
    add("--size", type=float, metavar="BIAS", help="bias: its mean (default: twice the usual gap between actions)")


def run(arguments: Namespace) -> int:
    if not (arguments.updates > 0 <= arguments.after and arguments.after + arguments.updates <= _MOST_UPDATES):
        raise UsageError(f"--updates must be at least 1, and --after at least 0; together at most {_MOST_UPDATES:,}.")
    if arguments.size is not None and not 0 < arguments.size < math.inf:
        raise UsageError("--size must be a number above 0.")

    from rlx.config.compose import compose
    from rlx.config.validate import check_config
    from rlx.core.imports import importing_from
    from rlx.lessons.bias import explain_bias
    from rlx.lessons.updates import explain_updates
    from rlx.run.build import build

    given = {line.lstrip("+").partition("=")[0] for line in arguments.overrides}
    defaults = [line for line in _DEFAULTS[arguments.topic] if line.partition("=")[0] not in given]
    with importing_from(Path.cwd()):
        parts = build(check_config(compose([*defaults, *arguments.overrides])))
        is_update = arguments.topic == "update"
        lines = (
            explain_updates(parts, arguments.updates, arguments.after)
            if is_update
            else explain_bias(parts, arguments.size)
        )
        for line in lines:
            print(line)
    return 0
