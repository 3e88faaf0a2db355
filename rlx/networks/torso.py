"""Joins an encoder to a torso: any module that maps a batch of inputs to a batch of feature vectors."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from rlx.core.errors import UsageError
from rlx.envs.task import Task
from rlx.networks.encoder import ImageEncoder, VectorEncoder

MakeTorso = Callable[[tuple[int, ...]], nn.Module]


class Features(nn.Module):
    """Stored observations in, `size` features out.

    A torso that sets `recordable = True` promises to run the same tensor operations on every call, whatever
    the values, and to do nothing else. It is then batched over seeds, and run from a tape.
    """

    def __init__(self, task: Task, make_torso: MakeTorso) -> None:
        super().__init__()
        observations = task.observations
        self.encoder = (
            ImageEncoder(observations) if observations.is_image else VectorEncoder(observations, rescale=task.rescale)
        )
        self.torso = make_torso(self.encoder.shape)
        if isinstance(self.encoder, ImageEncoder):
            self.encoder.keep_bytes = getattr(self.torso, "takes_bytes", False)
        self.recordable: bool = getattr(self.torso, "recordable", False)
        self._is_built_in = type(self.torso).__module__.startswith("rlx.")

        dtype = getattr(torch, observations.dtype.name)
        with torch.no_grad():
            features = self.eval()(torch.zeros(2, *observations.shape, dtype=dtype))
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            found = f"shape {tuple(features.shape)}" if isinstance(features, Tensor) else type(features).__name__
            raise UsageError(
                f"{type(self.torso).__name__} must return one tensor shaped (batch, features), "
                f"but for a batch of 2 it returned {found}."
            )
        self.size = features.shape[1]

    def forward(self, observation: Tensor) -> Tensor:
        return self.of_encoded(self.encoder(observation))

    def of_encoded(self, inputs: Tensor) -> Tensor:
        # A torso may write to its input, which can be the very array that replay is about to store.
        return self.torso(inputs if self._is_built_in else inputs.clone())
