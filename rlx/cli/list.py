"""Show the options of each config group."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rlx.config.catalog import GROUPS, Catalog, description


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", choices=GROUPS, help="show this group alone")
    parser.add_argument("--config-dir", type=Path, metavar="FOLDER", help="include your own configs")


def run(arguments: Namespace) -> int:
    catalog = Catalog(arguments.config_dir)
    blocks = [
        f"{group}=\n" + "\n".join(f"  {name:<20} {description(file)}" for name, file in options.items())
        for group in ([arguments.group] if arguments.group else GROUPS)
        if (options := catalog.options(group))
    ]
    print("\n\n".join(blocks))
    return 0
