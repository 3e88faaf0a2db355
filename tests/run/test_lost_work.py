"""Nothing that a user does to a run's folder, and no error, costs more than it must."""

import errno
import shutil
from pathlib import Path

import pytest
from tensorboard.plugins.hparams import plugin_data_pb2

import rlx
from rlx.run.storage.folder import RunFolder

import probes
from helpers import QUICK, assert_same_run, events, horizons, probe, summary, train

PINNED = horizons(*QUICK)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("delete", [shutil.rmtree, lambda folder: next(folder.iterdir()).unlink()])
def test_a_run_whose_checkpoints_were_deleted_is_not_trained_over(delete, cli):
    run = train().path
    delete(run / "checkpoints")
    before = contents(run)
    status, output = cli("resume", run, "steps=800")
    assert (status, output.count("\n"), "no checkpoint" in output) == (2, 1, True)
    assert contents(run) == before


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text.replace("\n", "\n\n").rstrip(),
        lambda text: "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in text.splitlines()),
    ],
)
def test_metrics_that_were_saved_again_keep_their_rows(saved):
    run = train(*PINNED, "steps=320").path
    file = run / "seed_0/metrics.csv"
    file.write_bytes(saved(file.read_text()).encode())
    rlx.resume(run, "steps=640", quiet=True)
    assert_same_run(train().path, run)


def test_metrics_that_cannot_be_read_are_named_and_left_alone(cli):
    run = train().path
    file = run / "seed_0/metrics.csv"
    file.write_text(text := file.read_text().replace(",", ";"))
    status, output = cli("resume", run, "steps=800")
    assert (status, "metrics.csv must start with" in output, file.read_text()) == (2, True, text)


def test_no_file_that_rlx_did_not_write_is_touched():
    run = train("steps=320").path
    names = ["checkpoints/step_320.npz.bak", "checkpoints/step_320 copy.npz", "seed_0/events.out.tfevents.17.laptop"]
    for name in names:
        (run / name).write_text("mine")
    rlx.resume(run, "steps=640", quiet=True)
    assert [(run / name).read_text() for name in names] == ["mine"] * 3


def test_an_error_marks_the_run_as_failed_and_it_resumes(cli):
    fragile = (*probe("Fragile"), "env.kwargs.fault=raise", "checkpoint.every=100")
    probes.Fragile.stepped = 0
    status, output = cli("train", *QUICK, *fragile, "run_dir=run")
    assert (status, "rlx resume run" in output, summary("run")["status"]) == (1, True, "failed")
    assert "RuntimeError: the simulator fell over (probes.py, line" in summary("run")["failure"]
    assert "Traceback" in Path("run/train.log").read_text()
    Path("mended").touch()
    assert "from step 100" in cli("resume", "run")[1]
    assert_same_run(train(*fragile).path, "run")


def test_the_python_api_raises_that_error():
    probes.Fragile.stepped = 0
    with pytest.raises(RuntimeError, match="fell over"):
        train(*probe("Fragile"), "env.kwargs.fault=raise")


def test_no_room_for_the_config_gets_one_line_and_the_folder_can_be_used_again(cli, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", fail)
        status, output = cli("train", *QUICK, "run_dir=run")
    assert (status, output.count("\n"), "No space left" in output) == (2, 1, True)
    assert cli("train", *QUICK, "run_dir=run")[0] == 0


def test_tensorboard_has_only_the_new_budget_after_an_extension():
    run = rlx.resume(train("steps=320").path, "steps=640", quiet=True).path
    (start,) = [value for e in events(run / "seed_0") for value in e.summary.value if "session_start" in value.tag]
    shown = plugin_data_pb2.HParamsPluginData.FromString(start.metadata.plugin_data.content).session_start_info.hparams
    assert shown["steps"].number_value == RunFolder(run).read_config()[0].steps == 640
