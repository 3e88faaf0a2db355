"""Several threads share a compiled tape, and no bit changes."""

import gc
import itertools
import threading

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlx.backend import parallel
from rlx.backend.compiler import threads
from rlx.backend.compiler.schedule import Job, schedule
from rlx.backend.parallel import Quicker
from rlx.backend.seed_tapes import SeedTapes, compile_checked
from rlx.backend.tape import Tape

from helpers import advanced, parts_of, slow_but

needs_semaphores = pytest.mark.skipif(not threads.HAS_SEMAPHORES, reason="one thread runs a tape here")


@pytest.fixture
def use_threads(monkeypatch):
    """Every tape is then shared, however small, and torch itself keeps to one thread."""
    shared = []
    monkeypatch.setattr(parallel, "_LEAST_SECONDS", 1e-7)
    monkeypatch.setattr(parallel, "_LEAST_GAIN", 1.01)
    monkeypatch.setattr("rlx.backend.compiler.schedule._HANDOVER_SECONDS", 0)
    monkeypatch.setattr("rlx.backend.compiler.schedule._SECONDS_PER_BYTE_MOVED", 0)
    monkeypatch.setattr(parallel, "Quicker", lambda threaded, alone: (shared.append(threaded), threaded)[1])

    def use(count):
        monkeypatch.setattr(torch, "get_num_threads", lambda: count)
        return shared

    return use


def compiled(function):
    with Tape() as tape:
        result = function()
    return SeedTapes(compile_checked(tape.operations), 1, None), result


spans = st.lists(st.tuples(st.integers(0, 20), st.integers(1, 4)).map(lambda x: (x[0], sum(x))), max_size=2)


@given(st.lists(st.builds(Job, spans, spans, st.floats(1e-7, 1e-4)), min_size=1, max_size=20), st.integers(1, 4))
def test_a_schedule_runs_to_its_end_and_keeps_each_write_in_order(jobs, count):
    plan = schedule(jobs, count)
    queues, done = [list(own) for own in plan.threads], []
    while ready := [queue for queue in queues if queue and plan.needs[queue[0]] <= set(done)]:
        done.append(ready[-1].pop(0))
    assert sorted(done) == list(range(len(jobs)))

    def cells(spans):
        return {cell for span in spans for cell in range(*span)}

    for (first, old), (second, new) in itertools.combinations(enumerate(jobs), 2):
        clashes = cells(old.writes) & cells(new.reads + new.writes) or cells(old.reads) & cells(new.writes)
        assert (first in plan.needs[second]) == bool(clashes)


def test_twin_chains_go_side_by_side():
    links = [Job([(start, start + 1)], [(start + 1, start + 2)], 1e-3) for start in (0, 1, 2, 10, 11, 12)]
    assert schedule(links, 2).threads == [[0, 1, 2], [3, 4, 5]]


@needs_semaphores
@pytest.mark.parametrize("case", slow_but([("sac", 2)], [("sac", 2), ("td3", 3), ("dqn", 4)]))
def test_threads_change_no_bit_of_any_seed(case, use_threads):
    algo, count = case
    settings = f"algo={algo}", *["env=pendulum"] * (algo != "dqn"), "network.hidden=[24,24]", "algo.batch_size=48"

    def weights():
        algorithm = parts_of(
            *settings, "compile=true", "seeds=2", "algo.learning_starts=32", "env.num_envs=4"
        ).algorithm
        return [stack.weights for stack in advanced(algorithm, 48).backend.stacks.values()]

    alone, shared = weights(), use_threads(count)
    torch.testing.assert_close(weights(), alone, rtol=0, atol=0)
    assert shared


@needs_semaphores
def test_a_product_is_cut_into_pieces_that_follow_the_callers_denormal_mode(use_threads):
    shared, left, right = use_threads(2), torch.full((65, 32), 1e-20), torch.full((32, 32), 1e-20)
    replay, result = compiled(lambda: torch.addmm(torch.zeros(32), left, right))
    replay()
    assert shared
    assert (result > 0).all()
    if torch.set_flush_denormal(True):
        replay()
        torch.set_flush_denormal(False)
        assert not result.any()


@needs_semaphores
@pytest.mark.parametrize("strayed", [0, 1])
def test_an_index_out_of_range_is_reported_from_either_thread(strayed, use_threads):
    shared, table, indices = use_threads(2), torch.arange(3.0), torch.zeros(2, 500, dtype=torch.int64)
    replay, result = compiled(lambda: table.gather(0, indices[0]) + table.gather(0, indices[1]))
    indices[strayed, 7] = 3
    with pytest.raises(IndexError):
        replay()
    indices[:] = 2
    replay()
    assert shared
    assert (result == 4).all()


@needs_semaphores
def test_a_helper_ends_with_the_last_call_that_needs_it(use_threads):
    threads._HELPERS.clear()
    before, shared = set(threading.enumerate()), use_threads(2)
    compiled(lambda: torch.ones(64, 32) @ torch.ones(32, 32))[0]()
    (helper,) = set(threading.enumerate()) - before
    shared.clear()
    gc.collect()
    helper.join(timeout=60)
    assert not helper.is_alive()


def test_the_quicker_call_is_made_most_and_a_change_is_followed():
    now, cost, made = [0.0], {"threads": 0.002, "alone": 0.003}, []

    def call(name):
        return lambda: (made.append(name), now.append(now.pop() + cost[name]))

    quicker = Quicker(call("threads"), call("alone"), clock=lambda: now[0])
    for winner, threaded_cost in [("threads", 0.002), ("alone", 0.02), ("threads", 0.001)]:
        cost["threads"] = threaded_cost
        for _ in range(3000):
            quicker()
        assert made[-2000:].count(winner) > 1900
