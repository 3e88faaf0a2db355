"""How a torso with memory is run over time.

Such a torso has a `state_size`, and its `forward(inputs, state)` takes one step: it returns the features and the next
state. A state is one row of floats, which are zeros when an episode starts.
"""

from operator import itemgetter
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map


class Sequences(NamedTuple):
    """What a network with memory takes in place of a batch of observations. Row t × sequences + i is step t of i."""

    observation: Any
    state: Any  # [sequences, size], before their first steps.
    first: Any = None  # Which rows open an episode. None where there is one step, and the state is reset already.


def unroll(torso: nn.Module, inputs: Any, state: Tensor, first: Tensor | None) -> tuple[Tensor, Tensor]:
    """Each row's features, and the state after the last step."""
    if first is None:
        return torso(inputs, state)
    inputs, first = tree_map(lambda rows: rows.unflatten(0, (-1, len(state))), (inputs, first))
    if forward_sequence := getattr(torso, "forward_sequence", None):
        features, state = forward_sequence(inputs, state, first)
        return features.flatten(0, 1), state
    steps = []
    for time, is_first in enumerate(first):
        own_inputs = tree_map(Tensor.clone, tree_map(itemgetter(time), inputs))
        features, state = torso(own_inputs, torch.where(is_first[:, None], 0, state))
        steps.append(features)
    return torch.cat(steps), state
