"""Draws the noise of a stack's noisy layers."""

from collections.abc import Sequence

import numpy as np
import torch

from rlx.backend.stacked_module import StackedModule
from rlx.core.state import Stateful
from rlx.core.streams import Streams
from rlx.networks.noisy import NoisyDense


class Noise(Stateful):
    """Does nothing to a stack that has no noisy layers."""

    saved = ("_streams",)

    def __init__(self, stack: StackedModule, seeds: Sequence[int], purpose: str) -> None:
        layers = stack.modules[0].named_modules()
        self._buffers = [stack.buffers[f"{name}.noise"] for name, layer in layers if isinstance(layer, NoisyDense)]
        self._sizes = [buffer.shape[1] for buffer in self._buffers]
        self._streams = Streams(seeds if self._buffers else [], purpose)

    def draw(self) -> None:
        if self._buffers:
            normal = self._streams.normal(sum(self._sizes))
            factors = torch.from_numpy(np.copysign(np.sqrt(np.abs(normal)), normal))
            for buffer, part in zip(self._buffers, factors.split(self._sizes, dim=1), strict=True):
                buffer.copy_(part)

    def clear(self) -> None:
        for buffer in self._buffers:
            buffer.zero_()
