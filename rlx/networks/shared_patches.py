"""Convolutions that compute each distinct patch once.

A convolution gives equal patches equal outputs, wherever they lie. Game screens repeat themselves:
in a batch of Pong frames, 7% of the first layer's patches are distinct and 26% of the second's.
So a layer is held as a table of distinct feature vectors and a grid of row numbers. Outputs and
gradients are those of the plain convolution, up to rounding.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlx.core.compiled import jit
from rlx.core.types import Array

_CELL = 4  # Pixels are compared in 4×4 cells, a row of a cell being one 32-bit word.
_WORTH_SHARING = 0.6  # With a larger share of distinct patches, the plain convolution is faster.


def convolve_pixels(image: Tensor, to_floats: Callable[[Tensor], Tensor], layers: Sequence[Any]) -> Tensor:
    """Apply unpadded, square `nn.Conv2d` layers, each followed by ReLU. `to_floats` converts each pixel's bytes."""
    done = 0
    if image.dtype == torch.uint8:
        can_share = image.is_cpu and not torch.compiler.is_compiling()
        if can_share and layers[0].kernel_size[0] % _CELL == layers[0].stride[0] % _CELL == 0:
            image, done = _convolve_shared(image, to_floats, layers)
        if done == 0:
            image = to_floats(image.contiguous(memory_format=torch.channels_last))
    for layer in layers[done:]:
        image = layer(image).relu_()
    return image


def _convolve_shared(image: Tensor, to_floats: Callable[[Tensor], Tensor], layers: Sequence[Any]) -> tuple[Tensor, int]:
    """Apply the first layers, for as long as sharing pays. Returns the result and their number."""
    pixels = np.ascontiguousarray(image.numpy()[..., : image.shape[-1] // _CELL * _CELL])
    grid, cells = distinct_patches(pixels.view(np.uint32), kernel=(_CELL, 1), stride=(_CELL, 1))
    table = to_floats(torch.from_numpy(cells.view(np.uint8)).unflatten(1, (image.shape[1], -1))).flatten(1)

    done = 0
    for layer in layers:
        cell = _CELL if done == 0 else 1
        kernel, stride = layer.kernel_size[0] // cell, layer.stride[0] // cell
        next_grid, patches = distinct_patches(grid, kernel=(kernel, kernel), stride=(stride, stride))
        if len(patches) > _WORTH_SHARING * next_grid.size:
            break
        # The weights in the order of a patch: its cells, then each cell's channels, rows and columns.
        weight = layer.weight.unflatten(3, (kernel, cell)).unflatten(2, (kernel, cell)).permute(0, 2, 4, 1, 3, 5)
        table = functional.linear(_rows(table, patches).flatten(1), weight.flatten(1), layer.bias).relu_()
        grid, done = next_grid, done + 1
    return (_rows(table, grid[:, 0]).permute(0, 3, 1, 2) if done else image), done


def _rows(table: Tensor, numbers: Array) -> Tensor:
    return _TakeRows.apply(table, torch.from_numpy(numbers.view(np.int32)))


class _TakeRows(torch.autograd.Function):
    """`table[numbers]`. Torch's own backward pass is several times slower on rows this short."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, numbers: Tensor) -> Tensor:
        ctx.numbers, ctx.shape = numbers.numpy().ravel(), table.shape
        return functional.embedding(numbers, table)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        total = np.zeros(ctx.shape, np.float32)
        _add_rows(total, ctx.numbers, gradient.contiguous().numpy().reshape(-1, ctx.shape[1]))
        return torch.from_numpy(total), None


@jit
def _add_rows(total: Array, numbers: Array, rows: Array) -> None:
    for index, number in enumerate(numbers):
        target, row = total[number], rows[index]
        for column in range(len(row)):
            target[column] += row[column]


def distinct_patches(grid: Array, kernel: tuple[int, int], stride: tuple[int, int]) -> tuple[Array, Array]:
    """For a uint32 grid [batch, channels, height, width]: a grid of patch numbers, and the numbered patches."""
    corners, offsets = _geometry(grid.shape, kernel, stride)
    numbers, patches = _number_patches(grid.ravel(), corners.ravel(), offsets)
    return numbers.reshape(corners.shape), patches


@cache
def _geometry(shape: tuple[int, ...], kernel: tuple[int, int], stride: tuple[int, int]) -> tuple[Array, Array]:
    """Where in the flat grid each patch starts, and where its entries lie from there."""
    places = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    corners = places[:, :1, : shape[2] - kernel[0] + 1 : stride[0], : shape[3] - kernel[1] + 1 : stride[1]]
    return corners.copy(), places[0, :, : kernel[0], : kernel[1]].flatten()


@jit
def _number_patches(grid: Array, corners: Array, offsets: Array) -> tuple[Array, Array]:
    numbers = np.empty(len(corners), np.uint32)
    patches = np.empty((len(corners), len(offsets)), np.uint32)
    bits = int(np.log2(len(corners))) + 2
    hash_table = np.full(1 << bits, -1, np.int32)
    count = 0
    for index, corner in enumerate(corners):
        code = np.uint64(0)
        for entry, offset in enumerate(offsets):
            value = grid[corner + offset]
            patches[count, entry] = value
            code = ((code << np.uint64(7)) | (code >> np.uint64(57))) + np.uint64(value)
        place = np.int64(((code ^ (code >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - bits))
        while hash_table[place] >= 0:
            number, difference = hash_table[place], 0
            for entry in range(len(offsets)):
                difference |= patches[number, entry] ^ patches[count, entry]
            if difference == 0:
                break
            place = (place + 1) & (len(hash_table) - 1)
        if hash_table[place] < 0:
            hash_table[place] = count
            count += 1
        numbers[index] = hash_table[place]
    return numbers, patches[:count]
