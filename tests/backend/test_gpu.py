"""The GPU's fast paths. With no GPU, their logic is checked on stand-ins."""

import warnings
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch

import rlx
from rlx.backend.graph import noting_host_work
from rlx.backend.tape import Tape
from rlx.backend.trace import Trace
from rlx.replay.buffer import Replay
from rlx.replay.ring import DeviceRing
from rlx.run.changes import apply_changes

from helpers import (
    QUICK,
    QUICK_ATARI,
    QUICK_ON_POLICY,
    advanced,
    assert_same_run,
    extended,
    final_state,
    horizons,
    parts_of,
    stack_of,
    train,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
PONG = (*QUICK_ATARI, "env=pong", "env.time_limit=20", "steps=192", "replay.capacity=100", "eval.every=0")
RUNS = [(*QUICK, "algo=rainbow", "seeds=2"), (*QUICK, "algo.overlap=true"), (*QUICK_ON_POLICY, "algo=ppo")]
OWN = (*QUICK, "network=custom", "network._target_=own_networks:RunningScale", "seeds=2")


def is_captured(algorithm):
    (trace,) = algorithm.backend.updates[0]._step.traces.values()
    graphs = trace.replay.args[0] if trace._is_random else [trace.replay]
    return all(graph._graph for graph in graphs)


def own_network(name):
    return *QUICK, "network=custom", f"network._target_=own_networks:{name}"


def own_algorithm(name):
    return *QUICK, f"algo._target_={name if ':' in name else f'gpu_algorithms:{name}'}"


def on_gpu(*overrides):
    return advanced(parts_of(*overrides, "algo.adam_eps=1e-3", "algo.lr=1e-3", "device=cuda").algorithm, 300)


@pytest.fixture
def replays(monkeypatch):
    """The CUDA graphs that have been launched."""
    launched, replay = set(), torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (launched.add(graph), replay(graph)))
    return launched


class TapeAsGraph:
    """On a graph's terms: a capture changes nothing, and a replay runs no Python."""

    def replay(self):
        with torch.inference_mode():
            for operation in self.operations:
                operation.call()

    @contextmanager
    def capturing(self, **options):
        with torch.random.fork_rng([]), Tape() as tape:
            yield
        tape.rewind()
        self.operations = tape.operations


@pytest.mark.parametrize("overrides", [*RUNS, (*own_algorithm("Jitters"), "seeds=2")])
def test_warming_up_and_capturing_neither_skip_nor_repeat_an_update_or_a_draw(overrides, monkeypatch):
    def stream(*device):
        return SimpleNamespace(wait_stream=lambda other: None)

    stand_ins = {"Stream": stream, "current_stream": stream, "stream": nullcontext, "device": nullcontext}
    for name, stand_in in (stand_ins | {"CUDAGraph": TapeAsGraph, "graph": TapeAsGraph.capturing}).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(Trace, "_prepare_replay", lambda self, _: setattr(self, "replay", self._graphs()))
    graphed, plain = (advanced(parts_of(*overrides, f"compile={how}").algorithm, 300) for how in ("false", "eager"))
    assert torch.equal(stack_of(graphed).weights, stack_of(plain).weights)
    assert is_captured(graphed)


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (lambda kept: torch.tensor(0.5) * torch.ones(()), None),
        (lambda kept: torch.rand(()), "draws random numbers on the CPU"),
        (lambda kept: 2 * kept, "kept on the CPU"),
        (lambda kept: warnings.warn("called a synchronizing CUDA operation", stacklevel=1), "waits for the GPU"),
    ],
)
def test_only_constants_may_come_from_the_cpu(work, cause, monkeypatch):
    modes, kept, tape = [0], torch.ones(()), Tape()
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: modes[-1])
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", modes.append)
    with noting_host_work(tape), tape:
        work(kept)
    assert cause in tape.obstacle if cause else tape.obstacle is None
    assert modes == [0, "warn", 0]


@pytest.mark.parametrize(
    "overrides",
    [(*QUICK, "algo.n_step=3", "replay.capacity=100", "steps=192"), pytest.param(PONG, marks=pytest.mark.slow)],
)
def test_a_replay_of_tensors_learns_the_same_and_resumes_from_one_of_arrays(overrides, monkeypatch):
    arrays, stopped = (
        train(*overrides, base=()).path,
        train(*overrides, *horizons(*overrides), "steps=128", base=()).path,
    )
    made = []

    def ring(*arguments):
        made.append(DeviceRing(*arguments, device=torch.device("cpu")))
        return made[-1]

    monkeypatch.setattr(Replay, "_observation_ring", lambda self: ring)
    rlx.resume(stopped, "steps=192", quiet=True)
    assert made[0].count > made[0].size
    assert final_state(stopped) == final_state(arrays)


@needs_gpu
@pytest.mark.parametrize("overrides", [*RUNS, PONG, OWN])
def test_graphs_learn_what_plain_kernels_do(overrides):
    graphed, plain = (
        advanced(parts_of(*overrides, "algo.adam_eps=1e-3", "device=cuda", f"compile={on}").algorithm, 300)
        for on in (True, False)
    )
    assert is_captured(graphed)
    torch.testing.assert_close(stack_of(graphed).weights, stack_of(plain).weights, atol=1e-3, rtol=0)


@needs_gpu
@pytest.mark.parametrize(
    "overrides",
    [
        *map(own_network, ["Dropping", "Attending", "Remembers", "Spectral", "TightMaxNorm"]),
        *map(own_algorithm, ["Jitters", "own_algorithms:Boltzmann"]),
    ],
    ids=lambda overrides: overrides[-1].rpartition(":")[2],
)
def test_a_seed_in_graphs_draws_and_learns_what_it_would_alone_in_plain_kernels(overrides, replays):
    graphed, alone = on_gpu(*overrides, "compile=true", "seeds=2"), on_gpu(*overrides, "compile=false", "seed=1")
    assert not graphed.backend.runtime.is_eager
    assert len(replays) >= 2
    torch.testing.assert_close(stack_of(graphed).weights[1], stack_of(alone).weights[0], atol=1e-4, rtol=0)


@needs_gpu
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("DrawsOnCpu", "draws random numbers on the CPU"),
        ("KeepsOnCpu", "kept on the CPU"),
        ("CopiesFromCpu", "waits for the GPU, as a copy from the CPU does (gpu_algorithms.py, line"),
    ],
)
def test_work_on_the_cpu_is_not_frozen_into_a_graph(name, cause, caplog):
    asked, plain = (on_gpu(*own_algorithm(name), f"compile={on}") for on in (True, False))
    assert cause in caplog.text
    torch.testing.assert_close(stack_of(asked).weights, stack_of(plain).weights, atol=1e-6, rtol=0)


@needs_gpu
@pytest.mark.parametrize("overrides", [(), (*own_algorithm("Jitters"), "seeds=2")])
def test_a_run_with_graphs_resumes_exactly(overrides):
    settings = (*overrides, "device=cuda", "compile=true")
    assert_same_run(train(*settings).path, extended(*settings, first=320, then=640))


def test_a_run_that_moves_to_a_gpu_does_not_bring_the_fast_paths_unasked(monkeypatch):
    run = train("compile=true", "steps=64").path
    config = rlx.load_policy(run).parts.config
    assert config.compile is True
    assert apply_changes(config, {"device": "cuda"}).compile == "auto"
    assert apply_changes(config, {"device": "cuda", "compile": True}).compile is True
    monkeypatch.setattr("rlx.run.build.choose_device", lambda name: torch.device("cpu"))
    assert rlx.load_policy(run, device="cuda").parts.config.compile is False
