"""Train an algorithm on an environment.

examples:
  rlx train algo=double_dqn env=pong
  rlx train algo=dqn env=cartpole seeds=10
  rlx train algo=dqn env=gym env.id=Acrobot-v1 replay=prioritized algo.n_step=3 steps=2e5
  rlx train -m algo=dqn,double_dqn algo.lr=1e-3,3e-4 seeds=5
  rlx train experiment=overestimation
  rlx train -m hydra/sweeper=optuna 'algo.lr=tag(log,interval(1e-4,1e-2))'
  rlx train --config-name outputs/pong_dqn_20270102-120000/config.yaml seed=1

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
    add = parser.add_argument
    add("--config-dir", "-cd", type=Path, metavar="FOLDER", help="also look for configs here")
    add("--config-name", "-cn", metavar="FILE", help="start from this config, such as a run's config.yaml")
    add("--config-path", "-cp", type=Path, metavar="FOLDER", help="the folder that has that config")
    add("--show", action="store_true", help="print each setting and its origin, and train nothing")
    add("--cfg", "-c", choices=("job", "hydra", "all"), help="print the config as YAML, and train nothing")
    add("--package", "-p", metavar="KEY", help="with --cfg, print only this part")
    add("--resolve", action="store_true", help="has no effect: a job's config is always printed resolved")


def run(arguments: Namespace) -> int:
    from rlx.cli.config_file import catalog_for
    from rlx.config.compose import compose, hydra_config, split_run_dir
    from rlx.config.validate import check_config
    from rlx.sweep.processes import job_context

    catalog = catalog_for(arguments.config_dir, arguments.config_path, arguments.config_name)
    shared = hydra_config(split_run_dir(arguments.overrides)[1], catalog)
    if arguments.package and not arguments.cfg:
        raise UsageError("--package chooses what --cfg prints. Add --cfg job.")
    if arguments.show or arguments.cfg:
        print(_as_yaml(arguments, shared, catalog))
        return 0
    plugins = [name for name in ("hydra/launcher", "hydra/sweeper") if shared.hydra.runtime.choices[name] != "basic"]
    if arguments.multirun or shared.get("variants") or getattr(shared.hydra.mode, "name", None) == "MULTIRUN":
        if "hydra/launcher" not in plugins:
            job_context()
        return _sweep(arguments, shared, catalog)
    if plugins:
        raise UsageError(f"{plugins[0]} applies to sweeps only. Add -m, even for one job.")

    config = check_config(compose(arguments.overrides, catalog))
    from rlx.cli.report import report_run
    from rlx.run.logs.progress import TerminalProgress
    from rlx.run.training import start_run

    return report_run(start_run(config, TerminalProgress()))


def _as_yaml(arguments: Namespace, shared: Any, catalog: Any) -> str:
    from omegaconf import OmegaConf

    from rlx.config.compose import compose
    from rlx.config.origins import Origins
    from rlx.config.show import annotated_yaml, plain_yaml, shown_settings
    from rlx.config.validate import check_config

    content: dict[str, Any] = {}
    if arguments.cfg in ("hydra", "all"):
        content["hydra"] = OmegaConf.to_container(shared.hydra, enum_to_str=True)
    if arguments.cfg != "hydra":
        config = check_config(compose(arguments.overrides, catalog))
        if not arguments.cfg:
            return annotated_yaml(config, Origins(shared, arguments.overrides, catalog))
        content |= shown_settings(config)
    return plain_yaml(content, arguments.package)


def _sweep(arguments: Namespace, shared: Any, catalog: Any) -> int:
    from omegaconf import OmegaConf

    from rlx.cli.compare import compare_and_report
    from rlx.cli.search_report import report_sweep_or_search
    from rlx.config.schema import Findings
    from rlx.config.validate import check_options
    from rlx.run.logs.progress import TerminalProgress
    from rlx.sweep.sweeping import start_sweep

    given: Any = OmegaConf.to_container(OmegaConf.masked_copy(shared, ["findings"]))
    wanted = check_options(Findings, given).findings
    result = start_sweep(arguments.overrides, shared, catalog, arguments.jobs, TerminalProgress())
    status = report_sweep_or_search(result)
    if shared.hydra.runtime.choices["experiment"] and not result.signal:
        print()
        compare_and_report([result.path], wanted=wanted)
    return status
