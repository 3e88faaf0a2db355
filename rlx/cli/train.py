"""Train an algorithm on an environment.

examples:
  rlx train algo=double_dqn env=pong
  rlx train algo=dqn env=cartpole seeds=10
  rlx train algo=dqn env=gym env.id=Acrobot-v1 replay=prioritized algo.n_step=3 steps=2e5
  rlx train -m algo=dqn,double_dqn algo.lr=1e-3,3e-4 seeds=5
  rlx train experiment=overestimation

`rlx list` shows the options, and --show all the keys that go with them, and where each value came from.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from rlx.cli.arguments import add_jobs_option
from rlx.core.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE", help="a config group's option, or a setting")
    parser.add_argument("-m", "--multirun", action="store_true", help="run every combination of the values given")
    add_jobs_option(parser)
    parser.add_argument("--config-dir", type=Path, metavar="FOLDER", help="also look for configs here")
    parser.add_argument("--show", action="store_true", help="print each setting and its origin, and train nothing")


def run(arguments: Namespace) -> int:
    from rlx.config.catalog import Catalog
    from rlx.config.compose import compose, hydra_config, split_run_dir
    from rlx.config.validate import check_config
    from rlx.sweep.processes import job_context

    catalog = Catalog(arguments.config_dir)
    shared = hydra_config(split_run_dir(arguments.overrides)[1], catalog)
    plugins = [name for name in ("hydra/launcher", "hydra/sweeper") if shared.hydra.runtime.choices[name] != "basic"]
    if not arguments.show and (arguments.multirun or getattr(shared.hydra.mode, "name", None) == "MULTIRUN"):
        if not plugins:
            job_context()
        return _sweep(arguments, shared, catalog)
    if plugins and not arguments.show:
        raise UsageError(f"{plugins[0]} applies to sweeps only. Add -m, even for one job.")

    config = check_config(compose(arguments.overrides, catalog))
    if arguments.show:
        from rlx.config.origins import Origins
        from rlx.config.show import annotated_yaml

        print(annotated_yaml(config, Origins(shared, arguments.overrides, catalog)))
        return 0

    from rlx.cli.report import report_run
    from rlx.run.logs.progress import TerminalProgress
    from rlx.run.training import start_run

    return report_run(start_run(config, TerminalProgress()))


def _sweep(arguments: Namespace, shared: Any, catalog: Any) -> int:
    from rlx.cli.compare import compare_and_report
    from rlx.cli.report import report_sweep
    from rlx.run.logs.progress import TerminalProgress
    from rlx.sweep.sweeping import start_sweep

    result = start_sweep(arguments.overrides, shared, catalog, arguments.jobs, TerminalProgress())
    status = report_sweep(result)
    if shared.hydra.runtime.choices["experiment"] and not result.signal:
        print()
        compare_and_report([result.path])
    return status
