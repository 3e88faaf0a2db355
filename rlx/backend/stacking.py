"""Tensors with a row for each seed. Any view of the first row leads to the same view of every other."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

ALIGNMENT = 64  # Bytes. Kernels round by alignment, and whole cache lines give a seed one result in any row.


def stacked_zeros(seeds: int, shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    size = math.prod(shape)
    row_bytes = -(-size * dtype.itemsize // ALIGNMENT) * ALIGNMENT
    rows = torch.zeros(seeds, row_bytes // dtype.itemsize, dtype=dtype, device=device)
    vars(rows.untyped_storage())["row_bytes"] = row_bytes
    return rows[:, :size].view(seeds, *shape).detach()


def row_bytes(tensor: Tensor) -> int:
    """How far the next seed's counterpart lies. It is 0 for a tensor that the seeds share."""
    return getattr(tensor.untyped_storage(), "row_bytes", 0)


def of_seed(tensor: Tensor, seed_index: int) -> Tensor:
    """The counterpart of a view of the first row."""
    shift = seed_index * row_bytes(tensor) // tensor.itemsize
    return tensor.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset() + shift) if shift else tensor
