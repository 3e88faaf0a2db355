"""TensorBoard event files. They are written directly, so that no thread holds back data or errors."""

import re
import time
from pathlib import Path
from typing import IO, Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.custom_scalar import layout_pb2, metadata
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

_OWN_NAME = re.compile(r"events\.out\.tfevents\.[1-9][0-9]*\.rlx")
# TensorBoard reads a run's files in the order of their names, and keeps the first settings that it meets.
_SETTINGS_FILE = "events.out.tfevents.0.rlx"


def event_files(folder: Path) -> list[Path]:
    """Those in which rlx has logged. Any other is a user's."""
    return [path for path in folder.glob("events.*") if _OWN_NAME.fullmatch(path.name)]


class EventFile:
    """Starts one more event file in a folder, which TensorBoard shows as one run, and renews its settings."""

    def __init__(self, folder: Path, hyperparameters: dict[str, Any]) -> None:
        shown = {
            key: value if isinstance(value, bool | int | float) else str(value)
            for key, value in hyperparameters.items()
        }
        version, settings = Event(file_version="brain.Event:2"), Event(summary=hparams_pb(shown, trial_id=str(folder)))
        with (folder / _SETTINGS_FILE).open("wb") as file:
            _write(file, version, settings, Event(summary=_value_chart()))
        self.path = folder / f"events.out.tfevents.{time.time_ns()}.rlx"
        self._write(version)

    def add(self, scalars_by_step: dict[int, dict[str, float]]) -> None:
        self._write(
            *(
                Event(
                    step=step,
                    summary={"value": [{"tag": tag, "simple_value": x} for tag, x in scalars.items()]},
                )
                for step, scalars in scalars_by_step.items()
            )
        )

    def add_image(self, step: int, tag: str, png: bytes) -> None:
        self._write(Event(step=step, summary={"value": [{"tag": tag, "image": {"encoded_image_string": png}}]}))

    def _write(self, *events: Event) -> None:
        with self.path.open("ab") as file:
            _write(file, *events)


def _write(file: IO[bytes], *events: Event) -> None:
    for event in events:
        event.wall_time = time.time()
        RecordWriter(file).write(event.SerializeToString())


def _value_chart() -> Summary:
    """Puts predicted and realised value on one chart, in the Custom Scalars tab."""
    charts = {
        "Predicted and realised value": "value/(predicted|realised)$",
        "Overestimation": "value/overestimation$",
    }
    category = layout_pb2.Category(
        title="Value",
        chart=[
            layout_pb2.Chart(title=title, multiline=layout_pb2.MultilineChartContent(tag=[tags]))
            for title, tags in charts.items()
        ],
    )
    layout = make_tensor_proto(layout_pb2.Layout(category=[category]).SerializeToString())
    value = Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, metadata=metadata.create_summary_metadata(), tensor=layout)
    return Summary(value=[value])
