"""Train an algorithm on an environment.

examples:
  rlx train algo=double_dqn env=pong
  rlx train algo=dqn env=cartpole seeds=10
  rlx train algo=dqn env=gym env.id=Acrobot-v1 replay=prioritized algo.n_step=3 steps=2e5

`rlx list` shows the options, and --show all the keys that go with them.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "overrides", nargs="*", metavar="KEY=VALUE", help="a config group's option, or a setting"
    )
    parser.add_argument("--config-dir", type=Path, metavar="FOLDER", help="also look for configs here")
    parser.add_argument("--show", action="store_true", help="print the composed config, and train nothing")


def run(arguments: Namespace) -> int:
    import yaml

    from rlx.config.catalog import Catalog
    from rlx.config.compose import compose
    from rlx.config.validate import check_config

    config = check_config(compose(arguments.overrides, Catalog(arguments.config_dir)))
    if arguments.show:
        print(yaml.safe_dump(config.model_dump(), sort_keys=False, allow_unicode=True), end="")
        return 0

    from rlx.cli.report import report_run
    from rlx.run.training import start_run

    return report_run(start_run(config))
