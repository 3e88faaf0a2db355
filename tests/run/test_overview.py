"""The TensorBoard run of each job. Most sweeps here are written by hand, since only their files count."""

import io
import itertools
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import plugin_data_pb2
from tensorboard.summary.writer.record_writer import RecordWriter

import rlx
from rlx.run.logs.events import EventFile
from rlx.run.logs.metrics_file import HEADER, write_rows
from rlx.run.logs.overview import Overview
from rlx.run.logs.records import record
from rlx.run.loop import Loop
from rlx.run.storage.folder import RunFolder, safe_name, write_yaml
from rlx.run.storage.migrations import FORMAT

from helpers import ROOT, config_of, curve, event_curve, events, train

RETURN, SEEDS = "0_main/1_return", "0_main/4_seeds"
LOW, HIGH = "z_band/eval/return/low", "z_band/eval/return/high"
plain_config = cache(config_of)


def plan(*labels):
    """A sweep whose jobs differ in these overrides. Of the settings, only the seeds follow them."""
    Path("sweep").mkdir()
    Path("sweep/sweep.yaml").touch()
    jobs = [RunFolder(Path("sweep", safe_name(f"{number}_{label}"))) for number, label in enumerate(labels)]
    for job, label in zip(jobs, labels, strict=True):
        typed = dict(line.split("=", 1) for line in label.split())
        seeds = {key: int(typed[key]) for key in ("seed", "seeds") if key in typed}
        job.path.mkdir()
        job.write_config(plain_config().model_copy(update={"overrides": ["steps=9", *label.split()]} | seeds), Path())
    return jobs


def log(job, *returns, statuses=("finished",) * 3):
    """Each seed's returns, by step."""
    summaries = []
    for seed, own, status in zip(job.read_config()[0].seed_list, returns, statuses, strict=False):
        (folder := job.path / f"seed_{seed}").mkdir(exist_ok=True)
        write_rows(folder / "metrics.csv", HEADER, [[str(seed), str(s), "eval/return", str(x)] for s, x in own.items()])
        summaries.append({"seed": seed, "status": status})
    job.write_summaries(summaries)
    return summaries


def overview(job):
    return Overview(job, job.read_config()[0])


def shown(home="sweep"):
    return sorted(Path(home, "tensorboard").iterdir())


def columns(folder):
    (start,) = [value for e in events(folder) for value in e.summary.value if "session_start" in value.tag]
    found = plugin_data_pb2.HParamsPluginData.FromString(start.metadata.plugin_data.content).session_start_info.hparams
    return {key: getattr(value, value.WhichOneof("kind")) for key, value in found.items()}


@pytest.mark.parametrize("size", [0, 1, 3, 4, 255, 256, 257, 259, 1000])
def test_a_record_is_tensorboards_own(size):
    data = np.random.default_rng(size).bytes(size)
    RecordWriter(expected := io.BytesIO()).write(data)
    assert record(data) == expected.getvalue()


def test_the_band_is_one_standard_error_and_a_failed_seed_leaves_it():
    (job,) = plan("seeds=3")
    overview(job).update(log(job, {1: 1, 2: 2}, {1: 1, 2: 6}, {1: 7}, statuses=["finished", "finished", "failed"]))
    (run,) = shown()
    assert [event_curve(run, tag) for tag in (LOW, RETURN, HIGH)] == [[(1, x), (2, x + 1)] for x in (1, 3, 5)]
    assert event_curve(run, SEEDS)[-1] == (2, 2)
    *_, stored = [value for e in events(run) for value in e.summary.value if value.tag == "custom_scalars__config__"]
    (chart,) = layout_pb2.Layout.FromString(stored.tensor.string_val[0]).category[0].chart
    assert [(line.lower, line.value, line.upper) for line in chart.margin.series] == [(LOW, "eval/return", HIGH)]


def test_a_seed_that_has_finished_early_counts_with_its_last_value():
    (job,) = plan("seeds=2")
    overview(job).update(log(job, {1: 2}, {1: 4, 5: 8}))
    assert event_curve(*shown(), RETURN) == [(1, 3), (5, 5)]


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        (["algo=dqn algo.lr=0.1", "algo=ppo algo.lr=0.1"], ["0 dqn lr=0.1", "1 ppo lr=0.1"]),
        (["a.start=1 b.start=0.00123456789"], ["0 a.start=1 b.start=0.001235"]),
        (["env.id=../<b>é/x", "env.id=[1,2]"], ["0 id=..-b-é-x", "1 id=[1,2]"]),
        ([f"a={'x' * 120}{n} b={n}" for n in "12"], [f"{n - 1} a={'x' * 10}..{'x' * 11}{n} b={n}" for n in (1, 2)]),
    ],
)
def test_a_job_is_named_by_what_differs(labels, names):
    for job in plan(*labels):
        overview(job).catch_up()
    assert [run.name for run in shown()] == names


def test_the_first_trial_of_a_search_has_the_keys_that_its_folders_name_lacks():
    (job,) = plan(f"a={'x' * 120} b=0.5")
    search = {"overrides": ["steps=9", "a=choice(x,y)", "b=interval(0,1)"]}
    write_yaml(Path("sweep/sweep.yaml"), {"search": search, "pending": {}, "about": {"format": FORMAT}})
    overview(job).catch_up()
    assert columns(*shown()) == {"a": "x" * 120, "b": 0.5}


def test_jobs_that_differ_only_in_seed_share_a_curve():
    jobs = plan(*(f"seed={seed} x={x}" for seed, x in itertools.product((0, 1), (1, 10))))
    for number in (3, 0, 2, 1):
        overview(jobs[number]).update(log(jobs[number], {1: number}))
    found = {run.name: (event_curve(run, RETURN), event_curve(run, SEEDS), columns(run)) for run in shown()}
    assert found == {"0 x=1": ([(1, 1)], [(1, 2)], {"x": 1}), "1 x=10": ([(1, 2)], [(1, 2)], {"x": 10})}


def test_an_open_tensorboard_follows_a_resume_from_an_earlier_checkpoint():
    (job,) = plan("seeds=1")
    overview(job).update(log(job, {1: 1, 2: 2, 3: 3}))
    reader = EventAccumulator(str(*shown())).Reload()
    resumed = overview(job)
    for returns in ({1: 1}, {1: 1, 2: 5}):
        resumed.update(log(job, returns))
        points = [(point.step, *point.tensor_proto.float_val) for point in reader.Reload().Tensors(RETURN)]
        assert points == event_curve(*shown(), RETURN) == list(returns.items())


def test_a_write_that_fails_stops_nothing_and_is_made_good(monkeypatch):
    (job,) = plan("seeds=1")
    summaries, view = log(job, {1: 1}), overview(job)
    with monkeypatch.context() as patch:
        patch.setattr(EventFile, "add", lambda file, *_: (file.path.write_bytes(b"torn"), Path("no/such").touch()))
        view.update(summaries)
    view.update(summaries)
    assert event_curve(*shown(), RETURN) == [(1, 1)]


def test_a_run_of_several_seeds_is_shown_while_it_trains_and_once_after_an_extension(monkeypatch):
    monkeypatch.setattr(Overview, "is_due", lambda self: True)
    seen, evaluate = [], Loop._evaluate
    monkeypatch.setattr(
        Loop, "_evaluate", lambda *given: (seen.append(len(event_curve(*shown("run"), RETURN))), evaluate(*given))
    )
    train("seeds=2", "steps=128", "eval.every=64", "run_dir=run")
    rlx.resume("run", "steps=192", quiet=True)
    assert seen == [0, 1, 2]
    first, second = (curve("run", "value/overestimation", seed) for seed in range(2))
    means = [(step, pytest.approx((first[step] + second[step]) / 2, rel=1e-5)) for step in (64, 128, 192)]
    assert event_curve(*shown("run"), "0_main/3_overestimation") == means


def test_seeds_that_share_a_folder_have_their_band():
    (job,) = plan("seeds=101")
    (job.path / "seeds").mkdir()
    (job.path / "seeds/metrics.csv").write_text("seeds,step,tag,value,standard_error\n99,5,eval/return,3,0.5\n")
    overview(job).catch_up()
    assert [event_curve(*shown(), tag) for tag in (LOW, HIGH, SEEDS)] == [[(5, 2.5)], [(5, 3.5)], [(5, 99)]]


def test_resuming_a_finished_sweep_of_format_1_gives_it_an_overview(cli):
    shutil.unpack_archive(ROOT / "tests/data/format_1_own_parts.zip")
    status, output = cli("resume", "sweep")
    assert (status, "View:      tensorboard --logdir sweep/tensorboard\n" in output) == (0, True)
    assert "Each seed: tensorboard --logdir sweep\n" in output
    assert {run.name: columns(run) for run in shown()} == {"0 dqn": {"algo": "dqn"}, "1 c51": {"algo": "c51"}}
    assert dict(event_curve(shown()[1], RETURN)) == pytest.approx(curve("sweep/1_algo=c51", "eval/return"))
