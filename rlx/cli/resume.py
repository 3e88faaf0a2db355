"""Continue a run from its newest checkpoint, or run what is unfinished in a sweep.

The result is the same as if it had never stopped.

examples:
  rlx resume outputs/pong_dqn_20270102-120000
  rlx resume outputs/pong_dqn_20270102-120000 steps=2e6
  rlx resume outputs/cartpole_dqn_sweep_20270102-120000 hydra.sweeper.n_trials=40

settings: name, steps, episodes, minutes, stop_at_return, callbacks, eval.every, eval.episodes,
eval.max_steps, log.every, log.to, checkpoint.every, device, threads and compile. The last three
change rounding, and so the rest of the run.
"""

from argparse import ArgumentParser, Namespace

from rlx.cli.arguments import add_jobs_option, add_run_and_settings


def add_arguments(parser: ArgumentParser) -> None:
    add_run_and_settings(parser, "the folder of a run or a sweep")
    add_jobs_option(parser)


def run(arguments: Namespace) -> int:
    from rlx.cli.report import report_run
    from rlx.cli.search_report import report_sweep_or_search
    from rlx.config.compose import values_of
    from rlx.run.logs.progress import TerminalProgress
    from rlx.run.storage.folder import SWEEP_FILE
    from rlx.run.training import resume_run
    from rlx.sweep.sweeping import resume_sweep

    changes = values_of(arguments.settings)
    if (arguments.run / SWEEP_FILE).exists():
        return report_sweep_or_search(resume_sweep(arguments.run, changes, arguments.jobs, TerminalProgress()))
    return report_run(resume_run(arguments.run, changes, TerminalProgress()))
