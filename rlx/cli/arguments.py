"""Arguments that several subcommands take."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path


def add_run_and_settings(parser: ArgumentParser, purpose: str) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help=purpose)
    parser.add_argument("settings", nargs="*", default=[], metavar="KEY=VALUE", help="see above")


def add_jobs_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-j",
        "--jobs",
        type=_count,
        metavar="N",
        help="a sweep's most jobs at once (default: what the cores allow)",
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError("it should be 1 or more")
    return int(text)
