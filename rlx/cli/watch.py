"""See a trained policy play, in a window. Escape closes it.

examples:
  rlx watch outputs/cartpole_dqn_20270102-120000
  rlx watch outputs/pong_dqn_20270102-120000 checkpoint=best speed=2 episodes=3

settings:
  episodes    how many to play (default: until the window is closed)
  speed       times the environment's own (default 1)
  sample      true draws the actions from the policy's distribution
  seed        which of the run's seeds (default: the first)
  checkpoint  last (default) or best
"""

import os
import shlex
from argparse import ArgumentParser, Namespace

from rlx.cli.arguments import add_run_and_settings
from rlx.core.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    add_run_and_settings(parser, "the folder of a run, or of one of its seeds")


def run(arguments: Namespace) -> int:
    from rlx.config.compose import values_of
    from rlx.config.schema import WatchOptions
    from rlx.config.validate import check_options
    from rlx.inference.off_screen import lacks_display

    options = check_options(WatchOptions, values_of(arguments.settings))
    if lacks_display() and "SDL_VIDEODRIVER" not in os.environ:
        same = [line for line in arguments.settings if line.startswith(("seed=", "checkpoint=", "sample="))]
        command = shlex.join(["rlx", "eval", str(arguments.run), *same, "episodes=1"])
        raise UsageError(f"There is no display to open a window on. For a video instead, run: {command}")

    from rlx.inference.assessment import evaluated_with
    from rlx.inference.policy import load_policy
    from rlx.inference.video import watch

    policy = load_policy(arguments.run, options.seed, options.checkpoint)
    policy = policy if options.sample is None else evaluated_with(policy, sample=options.sample)
    for number, score in enumerate(watch(policy, options.episodes, options.speed), start=1):
        print(f"Episode {number}: return {score:g}")
    return 0
