"""Training from Python, with the overrides that the command line takes."""

import signal
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from rlx.config.catalog import Catalog
from rlx.config.compose import compose, values_of
from rlx.config.validate import check_config
from rlx.core.errors import UsageError
from rlx.run.logs.progress import Progress, TerminalProgress
from rlx.run.result import RunResult
from rlx.run.training import resume_run, start_run


def train(
    *overrides: str, config_dir: str | Path | None = None, quiet: bool = False, callbacks: Iterable[Any] = ()
) -> RunResult:
    """Train one run, as in `train("algo=double_dqn", "env=cartpole", "seeds=3")`."""
    for override in overrides:
        if not isinstance(override, str):
            raise UsageError(
                f"rlx.train takes settings as text, not a {type(override).__name__}. "
                'Name an environment\'s class or function, as in "env.id=my_module:MyEnv".'
            )
    config = check_config(compose(overrides, Catalog(Path(config_dir) if config_dir else None)))
    return _pass_on_stop(start_run(config, Progress() if quiet else TerminalProgress(), callbacks))


def resume(run: str | Path, *overrides: str, quiet: bool = False, callbacks: Iterable[Any] = ()) -> RunResult:
    """Continue a run or, with `"steps=…"`, extend it. Callbacks that were passed as objects must be passed again."""
    progress = Progress() if quiet else TerminalProgress()
    return _pass_on_stop(resume_run(Path(run), values_of(overrides), progress, callbacks=callbacks))


def _pass_on_stop(result: RunResult) -> RunResult:
    """The run has written down how it stands. The calling program should now stop as it would have."""
    if result.error:
        raise result.error
    if result.signal:
        signal.raise_signal(result.signal)
    return result
