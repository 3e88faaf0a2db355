"""The `rlx` command. A subcommand's module is imported only when it runs, so that help is instant."""

import argparse
import atexit
import errno
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence

from rlx.core.errors import UsageError, did_you_mean

COMMANDS = {
    "train": "train an algorithm on an environment",
    "resume": "continue or extend a run, or finish a sweep",
    "compare": "tabulate and plot runs, with confidence intervals over seeds",
    "eval": "measure a trained policy and record a video, or play a match",
    "watch": "see a trained policy play, in a window",
    "export": "write a trained policy as ONNX",
    "record": "write a trained policy's episodes as a Minari data set",
    "play": "play a board game against a trained run, or plain search",
    "gtp": "let a Go program load a trained run as its engine",
    "explain": "work through single TD updates, or the effect of a bias, term by term",
    "estimate": "estimate an area, an integral or an expectation by Monte Carlo",
    "list": "show the algorithms, environments, networks and replay variants",
    "completion": "print the script for Tab completion in bash, zsh or fish",
}
_EXAMPLES = """\
examples:
  rlx train algo=dqn env=cartpole seeds=10
  rlx train algo=double_dqn env=pong
  rlx train -m algo=dqn,double_dqn algo.lr=1e-3,3e-4 seeds=5 run_dir=outputs/sweep
  tensorboard --logdir outputs/sweep/tensorboard
  rlx compare outputs

`rlx COMMAND --help` tells more about a command."""


def script() -> int:
    """`main`, in a process of its own."""
    # Torch's idle threads otherwise spin for so long that a second busy program slows a run many times over.
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
    # Searching torch's modules for garbage, as they load and again at exit, is a quarter of a short command.
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Redirected on Windows, it has no Greek letters.
    return main()


def _skip_last_collection() -> None:
    """But not beside nanobind, which ALE and ONNX use: it would print every object that is left as a leak."""
    if not any(kind.__module__ == "nanobind" for kind in type.__subclasses__(type)):
        gc.freeze()


def main(arguments: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        if command in ("-h", "--help", "help"):
            print(_overview())
            return 0
        if command == "--version":
            print(f"rlx {importlib.import_module('importlib.metadata').version('rlx')}")
            return 0
        if command not in COMMANDS:
            hint = f"Did you mean `rlx train {command}`?" if "=" in command else did_you_mean(command, COMMANDS)
            raise UsageError(f"Unknown command {command}. {hint}")
        return importlib.import_module(f"rlx.cli.{command}").run(parser_of(command).parse_intermixed_args(rest))
    except UsageError as error:
        print(f"rlx: {error}", file=sys.stderr)
        return 2
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES):
            raise
        print(f"rlx: {error.strerror}{f': {error.filename}' if error.filename else ''}.", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("rlx: Stopped.", file=sys.stderr)
        return 130


def parser_of(command: str) -> argparse.ArgumentParser:
    module = importlib.import_module(f"rlx.cli.{command}")
    parser = argparse.ArgumentParser(
        f"rlx {command}", description=module.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    module.add_arguments(parser)
    return parser


def _overview() -> str:
    commands = "".join(f"  {name:<12}{purpose}\n" for name, purpose in COMMANDS.items())
    return (
        "usage: rlx COMMAND [ARGUMENT ...]\n\nConfig-driven reinforcement-learning experiments.\n\n"
        f"commands:\n{commands}\n{_EXAMPLES}"
    )
