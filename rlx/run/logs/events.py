"""TensorBoard event files. They are written directly, so that no thread holds back data or errors."""

import re
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from rlx.run.logs.charts import HEADLINES, layout
from rlx.run.logs.records import record

_OWN_NAME = re.compile(r"events\.out\.tfevents\.[1-9][0-9]*\.rlx")
# TensorBoard reads a run's files in the order of their names, and keeps the first settings that it meets.
_SETTINGS_FILE = "events.out.tfevents.0.rlx"
_SECONDS_LEFT_EMPTY = 60  # TensorBoard's Python loader never gets past a file that is deleted while it is on it.


def event_files(folder: Path) -> list[Path]:
    """Those in which rlx has logged. Any other is a user's."""
    return [path for path in folder.glob("events.*") if _OWN_NAME.fullmatch(path.name)]


class EventFile:
    """Starts one more event file in a folder, which TensorBoard shows as one run, and renews its settings."""

    def __init__(self, folder: Path, hyperparameters: dict[str, Any], name: str | None = None) -> None:
        shown = {
            key: value if isinstance(value, bool | int | float) else str(value)
            for key, value in hyperparameters.items()
        }
        settings = Event(summary=hparams_pb(shown, trial_id=name or str(folder)))
        version = Event(file_version="brain.Event:2")
        (folder / _SETTINGS_FILE).write_bytes(_encode(version, settings, Event(summary=layout())))
        self.path = folder / f"events.out.tfevents.{time.time_ns()}.rlx"
        self._write(version)

    def add(self, scalars_by_step: dict[int, dict[str, float]], times: Mapping[int, float] | None = None) -> None:
        """`times` says when each step was reached, if that was not just now."""
        events = []
        for step, scalars in scalars_by_step.items():
            events.append(event := Event(step=step, wall_time=times[step] if times else None))
            add_value = event.summary.value.add
            for tag, number in scalars.items():
                add_value(tag=tag, simple_value=number)
                if tag in HEADLINES:
                    add_value(tag=HEADLINES[tag], simple_value=number)
        self._write(*events)

    def add_image(self, step: int, tag: str, png: bytes) -> None:
        self._write(Event(step=step, summary={"value": [{"tag": tag, "image": {"encoded_image_string": png}}]}))

    def add_bands(self, tags: Collection[str]) -> None:
        self._write(Event(summary=layout(tags)))

    def supersede_others(self) -> None:
        """Empty the folder's earlier files, and have a TensorBoard that has read them forget their points."""
        self._write(Event(session_log={"status": SessionLog.START}))
        for path in set(event_files(self.path.parent)) - {self.path}:
            if (status := path.stat()).st_size:
                path.write_bytes(b"")
            elif time.time() - status.st_mtime > _SECONDS_LEFT_EMPTY:
                path.unlink()

    @property
    def is_superseded(self) -> bool:
        return not (self.path.exists() and self.path.stat().st_size)

    def _write(self, *events: Event) -> None:
        with self.path.open("ab") as file:
            file.write(_encode(*events))


def _encode(*events: Event) -> bytes:
    for event in events:
        event.wall_time = event.wall_time or time.time()
    return b"".join(record(event.SerializeToString()) for event in events)
