"""The process that copies a run's metrics.csv to one tracker, as it grows.

It notes how far it has got, so a resumed run goes on in the same tracker runs, and no step is sent twice.
"""

import faulthandler
import itertools
import json
import os
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from rlx.core.errors import describe
from rlx.run.logs.hyperparameters import hyperparameters
from rlx.run.logs.tracker_clients import CLIENTS, Client, Rows
from rlx.run.storage.archive import replacing
from rlx.run.storage.folder import METRICS_FILE, SWEEP_FILE, RunFolder

TIMED_OUT, _FAILED = 1, 2  # Exit statuses. The first is faulthandler's.
_SECONDS_BETWEEN = 2
_ROWS_AT_ONCE = 1_000


class _Ending:
    """The run says that it has ended, or dies. From then on, a client that hangs ends this process."""

    def __init__(self, patience: float) -> None:
        self._patience, self.event = patience, threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        os.read(0, 1)
        self.event.set()
        self.note_progress()

    def note_progress(self) -> None:
        if self.event.is_set():
            faulthandler.dump_traceback_later(self._patience, exit=True)


class _Table:
    """The rows of one metrics.csv that have not been sent. `sent` has the last step that was, and its tags."""

    def __init__(self, file: Path, sent: dict[str, Any]) -> None:
        self._file, self.sent, self._offset = file, sent, 0

    def new_rows(self) -> Iterator[tuple[int, str, float]]:
        with self._file.open("rb") as file:
            file.seek(self._offset)
            text = file.read()
        whole = text[: text.rfind(b"\n") + 1]
        lines = whole.decode().splitlines()[self._offset == 0 :]
        self._offset += len(whole)
        last, tags = self.sent.get("step", -1), set(self.sent.get("tags", ()))
        for _, step, tag, value, *_ in (line.split(",") for line in lines if line):
            if int(step) > last or (int(step) == last and tag not in tags):
                yield int(step), tag, float(value)

    def note_sent(self, rows: Rows) -> None:
        last = rows[-1][0]
        earlier = self.sent["tags"] if self.sent.get("step") == last else []
        self.sent.update(step=last, tags=earlier + [tag for step, tag, _ in rows if step == last])


class _Feed:
    def __init__(self, name: str, run: RunFolder, ending: _Ending) -> None:
        self._run, self._ending, self._file = run, ending, run.trackers / f"{name}.json"
        self._config = config = run.read_config()[0]
        self._folders = run.seed_folders(config.seed_list)
        is_job = (run.path.parent / SWEEP_FILE).exists()
        self._title = (f"{run.path.parent.name}/" * is_job + run.path.name, config.name)
        self._client: Client = CLIENTS[name](run.trackers)
        stored = json.loads(self._file.read_bytes()) if self._file.exists() else {}
        is_same_place = stored.get("place") == self._client.place
        self._state = stored if is_same_place else {"place": self._client.place, "group": None, "runs": {}}

    def follow(self) -> None:
        client, config, state = self._client, self._config, self._state
        group, label = self._title
        if len(self._folders) > 1:
            state["group"] = client.open_group(state["group"], label or group, hyperparameters(config, config.seed))
        tables = {}
        for folder, (seed_index, *_) in self._folders.items():
            self._save()
            sent = state["runs"].setdefault(folder.name, {})
            settings = hyperparameters(config, config.seed + seed_index)
            title = f"{label or group} {folder.name.replace('_', ' ')}"
            sent["id"] = client.open(sent.get("id"), title, group, settings)
            tables[sent["id"]] = _Table(folder / METRICS_FILE, sent)
        self._save()

        has_ended = False
        while not has_ended:
            has_ended = self._ending.event.wait(_SECONDS_BETWEEN)
            for run_id, table in tables.items():
                for rows in itertools.batched(table.new_rows(), _ROWS_AT_ONCE, strict=False):
                    client.log(run_id, rows)
                    table.note_sent(rows)
                    self._save()

        statuses = [summary["status"] for summary in self._run.summaries(config.seed_list)]
        for run_id, seed_indices in zip(tables, self._folders.values(), strict=True):
            client.close(run_id, _overall([statuses[seed_index] for seed_index in seed_indices]))
            self._ending.note_progress()
        if state["group"]:
            client.close(state["group"], _overall(statuses))

    def _save(self) -> None:
        with replacing(self._file) as file:
            file.write(json.dumps(self._state).encode())
        self._ending.note_progress()


def _overall(statuses: list[str]) -> str:
    if not set(statuses) <= {"finished", "failed"}:
        return "interrupted"
    return "finished" if "finished" in statuses else "failed"


def _main(name: str, path: str, patience: str) -> None:
    # The run reads one line, the cause of a failure. What a client prints goes with the errors.
    answer = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)
    run, ending = RunFolder(Path(path)), _Ending(float(patience))
    try:
        with filelock.FileLock(run.trackers / f"{name}.lock"):  # A killed run's feed may not be done yet.
            _Feed(name, run, ending).follow()
    except Exception as error:
        traceback.print_exc()
        print(describe(error), file=answer, flush=True)
        faulthandler.dump_traceback_later(float(patience), exit=True)  # A client may hang as Python exits.
        sys.exit(_FAILED)


if __name__ == "__main__":
    _main(*sys.argv[1:])
