"""Plays the first seed's tape for every seed, each on its own rows and all through the same temporaries."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from rlx.backend.compiler.cache import compiled_kernels
from rlx.backend.compiler.lowering import Operation
from rlx.backend.compiler.machine_code import NativeCall
from rlx.backend.parallel import Planned, in_pieces, native_call
from rlx.backend.stacking import of_seed, row_bytes
from rlx.backend.tape import map_tensors, operation, tensors_in, written

Call = Callable[[], Any]

_TOLERANCE = 1e-4  # Of the largest number that an operator meets.


def torch_calls(operations: Sequence[Operation], seed_index: int) -> list[Call]:
    calls = []
    for item in operations:
        parts = item.args, item.kwargs, item.outputs
        if seed_index and any(map(row_bytes, tensors_in(parts))):
            item = operation(item.op, *map_tensors(partial(of_seed, seed_index=seed_index), parts))
        calls.append(item.call)
    return calls


@torch.inference_mode()
def compile_checked(operations: Sequence[Operation]) -> Planned:
    """Runs the tape once. An operator's machine code is kept only if it then gives what torch does."""
    planned = []
    with torch.inference_mode(False):
        operations = in_pieces(operations)
    for item in operations:
        with torch.inference_mode(False):
            kernels = compiled_kernels(item)
        targets = written(item) if kernels else []
        before = [target.clone() for target in targets]
        scale = max(map(_largest, tensors_in((item.args, item.kwargs))), default=0) if kernels else 0
        if kernels:
            NativeCall(kernels)()
        found = [target.clone() for target in targets]
        for target, old in zip(targets, before, strict=True):
            target.copy_(old)
        item.call()
        agrees = all(_is_close(*pair, scale) for pair in zip(found, targets, strict=True))
        planned.append((item, kernels if agrees else []))
    return planned


def _largest(tensor: Tensor) -> float:
    return float(tensor.nan_to_num(0, 0, 0).abs().max()) if tensor.is_floating_point() and tensor.numel() else 0.0


def _is_close(found: Tensor, expected: Tensor, scale: float) -> bool:
    if not expected.is_floating_point():
        return torch.equal(found, expected)
    # A seed that has diverged must not change how the others are computed.
    allowed = _TOLERANCE * max(scale, _largest(expected), 1e-30)
    return not ((found - expected).abs().nan_to_num(0, 0, 0) > allowed).any() and bool(
        found.isfinite().all() or not expected.isfinite().all()
    )


class SeedTapes:
    """`randomness` gives each seed its own random state, where the tape draws numbers."""

    def __init__(
        self, planned: Planned, seeds: int, randomness: Callable[[int], AbstractContextManager[Any]] | None
    ) -> None:
        runs = [list(run) for _, run in groupby(planned, key=lambda pair: bool(pair[1]))]
        self.is_native = all(kernels for _, kernels in planned)
        if self.is_native:
            self._calls = [native_call(run, range(seeds)) for run in runs]
            return
        self._calls = []
        for seed_index in range(seeds):
            own: list[Call] = []
            for run in runs:
                own += [native_call(run, [seed_index])] if run[0][1] else torch_calls([op for op, _ in run], seed_index)
            self._calls += [partial(_run_within, randomness, seed_index, own)] if randomness else own

    def __call__(self) -> None:
        if self.is_native:
            for call in self._calls:
                call()
        else:
            with torch.inference_mode():
                run_all(self._calls)


def run_all(calls: list[Call]) -> None:
    for call in calls:
        call()


def _run_within(randomness: Callable[[int], AbstractContextManager[Any]], seed_index: int, calls: list[Call]) -> None:
    with randomness(seed_index):
        run_all(calls)
