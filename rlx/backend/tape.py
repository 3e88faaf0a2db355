"""Records the kernels that a function runs, to run them again without the function.

A small network's update is bound by Python and autograd, not by arithmetic. A tape is to the CPU what a CUDA
graph is to a GPU, on the same terms: fixed shapes, and no value read back. Every tensor keeps its place in
memory, so views cost nothing and each kernel writes where it wrote before.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from rlx.backend.attributes import users_place
from rlx.backend.compiler.lowering import Operation
from rlx.backend.stacking import row_bytes

READS_A_VALUE = "Python code reads a tensor's value"
_VALUE_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_aten = torch.ops.aten


class Tape(TorchDispatchMode):
    """Inside `with tape:` code runs as usual, and leaves the `operations` that repeat it, unless an `obstacle`."""

    def __init__(self) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.obstacle: str | None = None
        self.is_random = False
        self._made: set[int] = set()  # Storages, by address.
        self._found: dict[int, tuple[Tensor, Tensor]] = {}  # Each of the others as a vector, and a copy of that.

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first use imports the compiler, which takes a second.

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.obstacle and (obstacle := self._obstacle_in(op, args, kwargs)):
            self.obstacle = obstacle + users_place()
        if self.obstacle:
            return op(*args, **kwargs)
        if op is _aten.lift_fresh.default:
            op = _aten.clone.default  # A literal tensor, which later kernels may overwrite.
        self.is_random |= torch.Tag.nondeterministic_seeded in op.tags
        inputs = {_address(tensor): tensor for tensor in tensors_in((args, kwargs))}
        # Every input is copied, since some operators, such as BatchNorm's, write to one without saying so.
        for address in inputs.keys() - self._made - self._found.keys():
            whole = inputs[address].new_empty(0).set_(inputs[address].untyped_storage())
            self._found[address] = whole, whole.clone()

        result = op(*args, **kwargs)
        results = list(result) if isinstance(result, tuple | list) else [result] * bool(op._schema.returns)
        # Aliases keep today's shapes, whatever is later done to the originals in place.
        args, kwargs, outputs = map_tensors(Tensor.detach, (args, kwargs, results))
        made = {_address(tensor) for tensor in tensors_in(outputs)} - inputs.keys()
        self._made |= made
        if made or (op._schema.is_mutable and torch.Tag.inplace_view not in op.tags):
            self.operations.append(operation(op, args, kwargs, outputs))
        return result

    def _obstacle_in(self, op: OpOverload, args: Any, kwargs: dict[str, Any]) -> str | None:
        is_plain_index = op is _aten.index.Tensor and all(i is None or i.dtype == torch.int64 for i in args[1])
        if _VALUE_TAGS & set(op.tags) and not is_plain_index:
            is_shape = torch.Tag.dynamic_output_shape in op.tags
            return "a tensor's shape depends on values" if is_shape else READS_A_VALUE
        if any(isinstance(value, torch.Generator) for value in (*args, *kwargs.values())):
            return "it draws from a torch.Generator of its own"
        if any(tensor.layout != torch.strided for tensor in tensors_in((args, kwargs))):
            return "it uses a sparse tensor"
        if any(not row_bytes(x) and _address(x) not in self._made and x.numel() for x in written_by(op, args, kwargs)):
            return "it writes to a tensor that belongs to no network"
        return None

    def rewind(self) -> None:
        """Put back all that was there before the recording."""
        for whole, before in self._found.values():
            whole.copy_(before)

    def changes(self) -> list[Tensor]:
        """By how much each of those tensors now differs."""
        return [whole.float() - before.float() for whole, before in self._found.values()]

    def needed(self) -> list[Operation]:
        """The operations without those whose results nothing uses."""
        live, kept = set(self._found), []
        for item in reversed(self.operations):
            inputs = set(map(_address, tensors_in((item.args, item.kwargs))))
            targets = set(map(_address, written(item)))
            has_other_effect = torch.Tag.nondeterministic_seeded in item.op.tags or "batch_norm" in item.op.__name__
            if (targets & live or has_other_effect or not targets) and "empty" not in item.op.__name__:
                live |= inputs
                kept.append(item)
        return kept[::-1]


def tensors_in(tree: Any) -> Iterator[Tensor]:
    for item in tree.values() if isinstance(tree, dict) else tree:
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, tuple | list | dict):
            yield from tensors_in(item)


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, dict):
        return {name: map_tensors(function, item) for name, item in tree.items()}
    if isinstance(tree, tuple | list):
        return getattr(tree, "_make", type(tree))([map_tensors(function, item) for item in tree])
    return tree


def written_by(op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tensor]:
    """The arguments that it says it writes to."""
    if not op._schema.is_mutable:
        return []
    given = dict(zip((argument.name for argument in op._schema.arguments), args, strict=False)) | kwargs
    # Adam leaves the clipped gradients behind, which nothing reads.
    names = [item.name for item in op._schema.arguments if item.is_write and item.name != "grads"]
    return list(tensors_in([given.get(name) for name in names]))


def written(item: Operation) -> list[Tensor]:
    return written_by(item.op, item.args, item.kwargs) or list(tensors_in(item.outputs))


def operation(op: OpOverload, args: Any, kwargs: Any, outputs: list[Any]) -> Operation:
    is_in_place = op._schema.is_mutable and all(result.alias_info for result in op._schema.returns)
    call = partial(op._op, *args, **kwargs) if is_in_place else _writing_to(outputs, op, args, kwargs)
    return Operation(op, args, kwargs, outputs, call)


def _address(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _writing_to(outputs: list[Any], op: OpOverload, args: Any, kwargs: Any) -> Callable[[], Any]:
    # A reduced loss uses its output as room for the terms first, which would move it in memory.
    if (variant := _out_variant(op)) is not None and not ("_loss" in op.__name__ and outputs[0].ndim == 0):
        names = [argument.name for argument in variant._schema.arguments if argument.is_out]
        return partial(variant._op, *args, **kwargs, **dict(zip(names, outputs, strict=True)))

    def compute_and_copy() -> None:
        result = op(*args, **kwargs)
        for output, value in zip(outputs, [result] if isinstance(result, Tensor) else result, strict=True):
            if isinstance(output, Tensor):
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
