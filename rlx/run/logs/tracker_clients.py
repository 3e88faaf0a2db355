"""Weights & Biases and MLflow, behind one interface. Their own environment variables say where they log."""

import itertools
import os
import re
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import filelock

Rows = Sequence[tuple[int, str, float]]  # Each has a step, a tag and a value.

_PROJECT = "rlx"


class Client(ABC):
    """Each seed is a run of the tracker's. Opening one with the id that it was given goes on with it."""

    place: str  # Ids from another place mean nothing here.

    def open_group(self, group_id: str | None, title: str, settings: dict[str, Any]) -> str | None:
        """Called first where there are several seeds, for a tracker whose groups are runs too."""
        return None

    @abstractmethod
    def open(self, run_id: str | None, title: str, group: str, settings: dict[str, Any]) -> str: ...

    @abstractmethod
    def log(self, run_id: str, rows: Rows) -> None: ...

    @abstractmethod
    def close(self, run_id: str, status: str) -> None:
        """`status` is finished, failed or interrupted."""


class WandB(Client):
    _STEP = "global_step"  # W&B's own step drops a row that comes late, as an evaluation does after a resume.

    def __init__(self, folder: Path) -> None:
        import wandb

        self._wandb, self._folder = wandb, os.environ.get("WANDB_DIR") or folder
        self._project = os.environ.get("WANDB_PROJECT") or _PROJECT
        self.place = f"{os.environ.get('WANDB_ENTITY', '')}/{self._project}"
        self._runs: dict[str, Any] = {}

    def open(self, run_id: str | None, title: str, group: str, settings: dict[str, Any]) -> str:
        run_id = run_id or uuid.uuid4().hex[:12]
        run = self._runs[run_id] = self._wandb.init(
            project=self._project,
            dir=self._folder,
            id=run_id,
            name=title,
            group=os.environ.get("WANDB_RUN_GROUP") or group[-128:],
            config=settings,
            allow_val_change=True,
            resume="allow",
            reinit="create_new",
            settings=self._wandb.Settings(console="off"),
        )
        run.define_metric("*", step_metric=self._STEP)
        return run_id

    def log(self, run_id: str, rows: Rows) -> None:
        for step, own in itertools.groupby(rows, lambda row: row[0]):
            self._runs[run_id].log({tag: value for _, tag, value in own} | {self._STEP: step})

    def close(self, run_id: str, status: str) -> None:
        self._runs[run_id].finish(exit_code={"finished": 0, "failed": 1, "interrupted": 255}[status])


class MLflow(Client):
    _PARAMS_AT_ONCE, _LONGEST_VALUE = 100, 6_000

    def __init__(self, folder: Path) -> None:
        import mlflow

        uri, name = mlflow.get_tracking_uri(), os.environ.get("MLFLOW_EXPERIMENT_NAME") or _PROJECT
        # A sweep's jobs would all set up a new database at once.
        is_local = uri.startswith("sqlite:///") and Path(file := uri.removeprefix("sqlite:///")).parent.is_dir()
        with filelock.FileLock(f"{file}.lock") if is_local else nullcontext():
            self._client = mlflow.MlflowClient()
            self._experiment = os.environ.get("MLFLOW_EXPERIMENT_ID") or self._experiment_named(name)
        self.place = f"{re.sub(r'//[^/]*@', '//', uri)} {self._experiment}"  # With no password.
        self._parent: str | None = None

    def _experiment_named(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        if not self._client.get_experiment_by_name(name):
            try:
                return self._client.create_experiment(name)
            except MlflowException as error:
                if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another job was faster.
                    raise
        found: Any = self._client.get_experiment_by_name(name)
        return found.experiment_id

    def open_group(self, group_id: str | None, title: str, settings: dict[str, Any]) -> str:
        self._parent = self._open(group_id, title, {}, settings)
        return self._parent

    def open(self, run_id: str | None, title: str, group: str, settings: dict[str, Any]) -> str:
        parent = {"mlflow.parentRunId": self._parent} if self._parent else {}
        return self._open(run_id, title, {"rlx.run": group} | parent, settings)

    def _open(self, run_id: str | None, title: str, tags: dict[str, str], settings: dict[str, Any]) -> str:
        from mlflow.entities import Param

        client = self._client
        run = client.get_run(run_id) if run_id else client.create_run(self._experiment, tags=tags, run_name=title)
        run_id, known = str(run.info.run_id), run.data.params
        client.update_run(run_id, "RUNNING", title)
        params = {_allowed(key): str(value)[: self._LONGEST_VALUE] for key, value in settings.items()}
        new = (Param(key, value) for key, value in params.items() if key not in known)
        for batch in itertools.batched(new, self._PARAMS_AT_ONCE, strict=False):
            client.log_batch(run_id, params=batch)
        for key, value in params.items():
            if known.get(key, value) != value:  # A parameter cannot change.
                client.set_tag(run_id, f"resumed.{key}", value)
        return run_id

    def log(self, run_id: str, rows: Rows) -> None:
        from mlflow.entities import Metric

        now = int(1000 * time.time())
        self._client.log_batch(run_id, [Metric(_allowed(tag), value, now, step) for step, tag, value in rows])

    def close(self, run_id: str, status: str) -> None:
        self._client.set_terminated(run_id, "KILLED" if status == "interrupted" else status.upper())


def _allowed(name: str) -> str:
    """MLflow takes few characters, and no name that would change if it were tidied as a path."""
    return "/".join(part.strip(".") or "_" for part in re.sub(r"[^\w./ -]", "_", name).split("/"))[:250]


CLIENTS: dict[str, Callable[[Path], Client]] = {"wandb": WandB, "mlflow": MLflow}
