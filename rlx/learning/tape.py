"""Records the kernels that a function runs, to run them again without the function.

A small network's update is bound by Python, autograd and vmap, not by arithmetic. A tape is to the
CPU what a CUDA graph is to a GPU, on the same terms: fixed shapes, and no value read back. Every
tensor keeps its place in memory, so views cost nothing and each kernel writes where it wrote before.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rlx.core.errors import UsageError


class Tape(TorchDispatchMode):
    """Inside `with tape:` code runs as usual. `tape.replay()` repeats it on what its tensors then hold."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Callable[[], Any]] = []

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
        result = op(*args, **kwargs or {})
        # Aliases keep today's shapes, whatever is later done to the originals in place.
        args, kwargs, outputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, tree_leaves(result)))
        if op._schema.is_mutable:
            if torch.Tag.inplace_view not in op.tags:
                self._calls.append(partial(op._op, *args, **kwargs))
        elif not set(_storages(outputs)) <= set(_storages(args)):
            self._calls.append(_writing_to(outputs, op, args, kwargs))
        return result

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self._calls:
                call()


def _storages(tree: Any) -> Iterator[int]:
    return (leaf.untyped_storage().data_ptr() for leaf in tree_leaves(tree) if isinstance(leaf, Tensor))


def _writing_to(outputs: list[Any], op: OpOverload, args: Any, kwargs: Any) -> Callable[[], Any]:
    if (variant := _out_variant(op)) is not None:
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
