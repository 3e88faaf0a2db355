"""Records the kernels that a function runs, to run them again without the function.

A small network's update is bound by Python, autograd and vmap, not by arithmetic. A tape is to the
CPU what a CUDA graph is to a GPU, on the same terms: fixed shapes, and no value read back. Every
tensor keeps its place in memory, so views cost nothing and each kernel writes where it wrote before.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rlx.backend.compiler.lowering import Operation, lower
from rlx.backend.compiler.machine_code import NativeCall
from rlx.core.errors import UsageError


class Taped[Result]:
    """A function, recorded on the tensors in `places`. A call fills those with its inputs, and replays it."""

    def __init__(self, function: Callable[..., Result], places: Sequence[Tensor | None], compiles: bool) -> None:
        with Tape() as tape:
            self._result = function(*places)
        # Compiled code rounds in its own way. A resumed run records anew, so even the first call must be a replay.
        tape.rewind()
        self._calls = lower(tape.operations) if compiles else [operation.call for operation in tape.operations]
        self._is_native = all(isinstance(call, NativeCall) for call in self._calls)
        self._arrays = [(number, place.numpy()) for number, place in enumerate(places) if place is not None]

    def __call__(self, inputs: Sequence[Any]) -> Result:
        for number, array in self._arrays:
            values = inputs[number]
            array[...] = values.numpy() if type(values) is Tensor else values
        if self._is_native:
            self._replay()
        else:
            with torch.inference_mode():
                self._replay()
        return self._result

    def _replay(self) -> None:
        for call in self._calls:
            call()


class Tape(TorchDispatchMode):
    """Inside `with tape:` code runs as usual, and leaves the `operations` that repeat it."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self._known: set[int] = set()  # Storages, by address.
        self._undoings: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first use imports the compiler, which takes a second.

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
            raise UsageError(f"A recordable network cannot use {op}, which reads a value. Unset `recordable`.")
        if op is torch.ops.aten.lift_fresh.default:
            op = torch.ops.aten.clone.default  # A literal tensor, which later kernels may overwrite.
        self._prepare_to_undo(op, (args, kwargs))
        result = op(*args, **kwargs or {})
        # Aliases keep today's shapes, whatever is later done to the originals in place.
        results = tree_leaves(result) if op._schema.returns else []
        args, kwargs, outputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, results))
        if op._schema.is_mutable:
            if torch.Tag.inplace_view not in op.tags:
                self.operations.append(Operation(op, args, kwargs, outputs, partial(op._op, *args, **kwargs)))
        elif not (made := _storages(outputs).keys()) <= _storages(args).keys():
            self.operations.append(Operation(op, args, kwargs, outputs, _writing_to(outputs, op, args, kwargs)))
            self._known |= made
        return result

    def _prepare_to_undo(self, op: OpOverload, inputs: Any) -> None:
        """Every input is copied, since some operators, such as BatchNorm's, write to one without saying so."""
        for address, storage in _storages(inputs).items():
            if address not in self._known:
                self._known.add(address)
                self._undoings.append(partial(storage.copy_, storage.clone()))
        if torch.Tag.nondeterministic_seeded in op.tags:
            self._undoings.append(partial(torch.set_rng_state, torch.get_rng_state()))

    def rewind(self) -> None:
        """Put back what the recording changed."""
        while self._undoings:
            self._undoings.pop()()


def _storages(tree: Any) -> dict[int, torch.UntypedStorage]:
    storages = (leaf.untyped_storage() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor))
    return {storage.data_ptr(): storage for storage in storages}


def _writing_to(outputs: list[Any], op: OpOverload, args: Any, kwargs: Any) -> Callable[[], Any]:
    # A reduced loss uses its output as room for the terms first, which would move it in memory.
    if (variant := _out_variant(op)) is not None and not ("_loss" in op.__name__ and outputs[0].ndim == 0):
        names = [argument.name for argument in variant._schema.arguments if argument.is_out]
        return partial(variant._op, *args, **kwargs, **dict(zip(names, outputs, strict=True)))

    def compute_and_copy() -> None:
        result = op(*args, **kwargs)
        for output, value in zip(outputs, [result] if isinstance(result, Tensor) else result, strict=True):
            if output is not None:
                output.copy_(value)

    return compute_and_copy


@cache
def _out_variant(op: OpOverload) -> OpOverload | None:
    """The overload that writes into given tensors, if it has a kernel of its own."""

    def inputs(overload: OpOverload) -> list[tuple[str, str]]:
        return [(item.name, str(item.type)) for item in overload._schema.arguments if not item.is_out]

    if any(str(result.type) != "Tensor" for result in op._schema.returns):
        return None
    for name in op.overloadpacket.overloads():
        variant = getattr(op.overloadpacket, name)
        writes = any(argument.is_out for argument in variant._schema.arguments)
        if writes and inputs(variant) == inputs(op) and torch.Tag.generated not in variant.tags:
            return variant
    return None
