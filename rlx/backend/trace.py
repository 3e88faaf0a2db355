"""One function on inputs of one shape: recorded, checked against eager torch, and then run without Python."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlx.backend.graph import Graphed, noting_host_work
from rlx.backend.parallel import Planned
from rlx.backend.python_state import Guards, Watch
from rlx.backend.runtime import Runtime
from rlx.backend.seed_tapes import SeedTapes, compile_checked, run_all, torch_calls
from rlx.backend.stacking import stacked_zeros
from rlx.backend.tape import Tape, map_tensors, tensors_in
from rlx.core.errors import describe

_CHECKED_CALLS = 2  # The second shows a value that the first has left in the tape.
_TOLERANCES = {"cpu": 1e-3, "cuda": 0.1}  # Of the size of a change. Some GPU kernels add in no fixed order.


class Untraceable(Exception):
    """`results` has, by seed, those of the calls that have really been made."""

    def __init__(self, obstacle: str, results: dict[int, Any] | None = None) -> None:
        self.obstacle, self.results = obstacle, results or {}


class Trace:
    """`run` calls the function for one seed, on that seed's rows of `places`.

    A recording is undone and then replayed, since a resumed run records anew and must round in the same way.
    """

    def __init__(
        self,
        run: Callable[[int], Any],
        places: list[Tensor],
        runtime: Runtime,
        roots: Sequence[object],
        trains: bool,
        on_device: bool,
    ) -> None:
        self._run, self._runtime, self._roots, self._trains = run, runtime, roots, trains
        self._on_device = on_device
        self._places: list[Any] = [place.numpy() if place.is_cpu else place for place in places]
        self._checks_left = _CHECKED_CALLS if runtime.is_users else 1
        self._outputs: Any = None
        self.guards: Guards | None = None
        self.replay: Callable[[], None] | None = None

    def __call__(self, arrays: list[Any]) -> Any:
        for place, values in zip(self._places, arrays, strict=True):
            if type(place) is np.ndarray:
                place[...] = values.numpy(force=True) if type(values) is Tensor else values
            else:
                # CUDA has taken its copy of unpinned memory by the time this returns.
                place.copy_(torch.as_tensor(values), non_blocking=True)
        if self._checks_left:
            self._check()
            self._checks_left -= 1
        assert self.replay
        self.replay()
        return self._read_outputs()

    def _check(self) -> None:
        runtime, last = self._runtime, len(self._runtime.seeds) - 1
        if not self.replay:
            for stack in runtime.stacks:
                if name := stack.seeds_differ_in_python():
                    raise Untraceable(f"{name} differs between the seeds; as a buffer it could be traced")
            tape = self._record(0)
            self._operations, self._is_random = tape.needed(), tape.is_random
            self._compare(tape, 0)
            self._prepare_replay(tape)
            if not (last and runtime.is_users):
                return
        self._compare(self._record(last), last)

    def _record(self, seed_index: int) -> Tape:
        """Makes one seed's call. Its random states are put back, unless the call has to stand."""
        runtime, tape = self._runtime, Tape()
        with runtime.turn(seed_index, trains=self._trains):
            watch = (
                Watch([runtime.owner, *self._roots, *(stack.modules[seed_index] for stack in runtime.stacks)])
                if runtime.is_users
                else None
            )
            rewind_random = _random_rewinder(runtime.device)
            with (
                noting_host_work(tape) if watch and runtime.device.type == "cuda" else nullcontext(),
                watch.running() if watch else nullcontext(),
                tape,
            ):
                result = self._run(seed_index)
            if not (obstacle := (watch and watch.obstacle) or tape.obstacle):
                rewind_random()
        if obstacle:
            raise Untraceable(obstacle, {seed_index: result})
        if not self.replay:
            self._outputs = map_tensors(lambda x: stacked_zeros(len(runtime.seeds), x.shape, x.dtype, x.device), result)
            self._read_outputs = _reader(self._outputs, self._on_device)
            self.guards = watch.guards if watch else None
        with tape:
            self._store(result, seed_index)
        return tape

    def _store(self, result: Any, seed_index: int) -> None:
        for output, value in zip(tensors_in([self._outputs]), tensors_in([result]), strict=True):
            output[seed_index].copy_(value)

    def _compare(self, eager: Tape, seed_index: int) -> None:
        """`eager` has just made this seed's call. The tape must change the same tensors in the same way."""
        expected = eager.changes()
        eager.rewind()
        try:
            with self._trial(seed_index):
                run_all(torch_calls(self._operations, seed_index))
        except Exception as error:  # Eager torch has just made the same call.
            raise Untraceable(f"its trace fails with {describe(error)}") from error
        finally:
            found = eager.changes()
            eager.rewind()
        for one, other in zip(found, expected, strict=True):
            gap, size = (torch.linalg.vector_norm(x.nan_to_num(0, 0, 0)) for x in (one - other, other))
            if gap > _TOLERANCES[self._runtime.device.type] * size:
                raise Untraceable("its trace does not give what eager torch does")

    def _prepare_replay(self, tape: Tape) -> None:
        runtime = self._runtime
        if runtime.device.type == "cuda":
            self.replay = self._graphs()
            return
        planned: Planned = [(operation, []) for operation in self._operations]
        if runtime.compiles:
            with self._trial(0):
                planned = compile_checked(self._operations)
            tape.rewind()
        self.replay = SeedTapes(planned, len(runtime.seeds), self._randomness if self._is_random else None)

    def _graphs(self) -> Callable[[], None]:
        """A graph draws on from the generator's state at its launch, so seeds that draw have one each."""
        device, seed_indices = self._runtime.device, range(len(self._runtime.seeds))
        if not self._is_random:
            return Graphed(self._run_all, device)
        return partial(self._launch_each, [Graphed(partial(self._run_one, index), device) for index in seed_indices])

    def _launch_each(self, graphs: list[Graphed]) -> None:
        for seed_index, graph in enumerate(graphs):
            with self._randomness(seed_index):
                graph()

    def _run_one(self, seed_index: int) -> None:
        self._store(self._run(seed_index), seed_index)

    def _run_all(self) -> None:
        for seed_index in range(len(self._runtime.seeds)):
            self._run_one(seed_index)

    def _randomness(self, seed_index: int) -> AbstractContextManager[Any]:
        is_own = self._trains and self._runtime.is_users
        return self._runtime.randomness[seed_index].drawn_from(only_torch=True) if is_own else nullcontext()

    @contextmanager
    def _trial(self, seed_index: int) -> Iterator[None]:
        """It draws what the seed will draw next."""
        gpus = [device] if (device := self._runtime.device).type == "cuda" else []
        with self._randomness(seed_index), torch.random.fork_rng(gpus), torch.inference_mode():
            yield


def _random_rewinder(device: torch.device) -> Callable[[], None]:
    """A function that puts torch's generators back as they are now."""
    on_cpu = torch.get_rng_state()
    on_gpu = torch.cuda.get_rng_state(device) if device.type == "cuda" else None

    def rewind() -> None:
        torch.set_rng_state(on_cpu)
        if on_gpu is not None:
            torch.cuda.set_rng_state(on_gpu, device)

    return rewind


def _reader(outputs: Any, on_device: bool) -> Callable[[], Any]:
    """A function that gives new copies of these tensors, which the next call overwrites."""
    if isinstance(outputs, dict):
        readers = {name: _reader(output, on_device) for name, output in outputs.items()}
        return lambda: {name: read() for name, read in readers.items()}
    if isinstance(outputs, tuple | list):
        make, parts = getattr(outputs, "_make", type(outputs)), [_reader(output, on_device) for output in outputs]
        return lambda: make([read() for read in parts])
    if not isinstance(outputs, Tensor):
        return lambda: outputs
    return outputs.clone if on_device else outputs.numpy().copy if outputs.is_cpu else lambda: outputs.numpy(force=True)
