"""Reuses an operator's machine code wherever it recurs on tensors that lie in memory in the same way."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rlx.backend.compiler.lowering import Operation, kernels_of
from rlx.backend.compiler.machine_code import CompiledKernel, compile_kernel


class _Operand(NamedTuple):
    """A kernel's argument: in which of the operator's storages, or else in a scratch one, and how many bytes in."""

    storage: int | Tensor
    offset: int


_PLANS: dict[Hashable, list[tuple[int, list[_Operand]]]] = {}


def compiled_kernels(operation: Operation) -> list[CompiledKernel]:
    """There are none where torch is to do it."""
    anchors: dict[int, Tensor] = {}  # The first tensor in each storage.
    key = operation.op, torch.get_num_threads(), _describe(operation[1:4], anchors)
    if key not in _PLANS:
        scratch: dict[int, Tensor] = {}
        kernels = map(compile_kernel, kernels_of(operation))
        _PLANS[key] = [(address, [_operand(x, anchors, scratch) for x, _ in operands]) for address, operands in kernels]
    tensors = list(anchors.values())
    # Some scratch holds constants. It is copied, since two threads may run one plan at once.
    copies = {id(x): x.clone() for _, operands in _PLANS[key] for x, _ in operands if isinstance(x, Tensor)}
    return [
        CompiledKernel(address, [(copies[id(x)] if isinstance(x, Tensor) else tensors[x], at) for x, at in operands])
        for address, operands in _PLANS[key]
    ]


def _describe(value: Any, anchors: dict[int, Tensor]) -> Hashable:
    if isinstance(value, Tensor):
        address = value.untyped_storage().data_ptr()
        offset = value.data_ptr() - anchors.setdefault(address, value).data_ptr()
        flags = value._is_zerotensor(), value.is_neg()
        return value.shape, value.stride(), value.dtype, list(anchors).index(address), offset, flags
    if isinstance(value, dict):
        return tuple((name, _describe(item, anchors)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(_describe(item, anchors) for item in value)
    return repr(value)  # Which tells 1 from 1.0 and True.


def _operand(tensor: Tensor, anchors: dict[int, Tensor], scratch: dict[int, Tensor]) -> _Operand:
    storage = tensor.untyped_storage()
    if (address := storage.data_ptr()) in anchors:
        return _Operand(list(anchors).index(address), tensor.data_ptr() - anchors[address].data_ptr())
    if address not in scratch:
        scratch[address] = torch.empty(0, dtype=torch.uint8).set_(storage)
    return _Operand(scratch[address], tensor.data_ptr() - address)
