"""Show the options of each config group.

Under each algorithm are the environments that its default settings have been measured to learn.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rlx.config.catalog import GROUPS, Catalog, description, learned_environments


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("group", nargs="?", choices=GROUPS, help="show this group alone")
    parser.add_argument("--config-dir", type=Path, metavar="FOLDER", help="include your own configs")


def run(arguments: Namespace) -> int:
    catalog, learned = Catalog(arguments.config_dir), learned_environments()
    blocks = []
    for group in [arguments.group] if arguments.group else GROUPS:
        options, lines = catalog.options(group), [f"{group}="]
        width = max(map(len, options))
        for name, file in options.items():
            lines.append(f"  {name:<{width}}  {description(file)}")
            if group == "algo" and name in learned:
                lines.append(f"  {'':<{width}}    Learns: {', '.join(learned[name])}")
        blocks.append("\n".join(lines))
    print("\n\n".join(blocks))
    return 0
