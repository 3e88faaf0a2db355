import pytest
import torch
from torch import nn

from rlx.networks.recurrent import GRU, LSTM
from rlx.networks.sequences import unroll


def episode_by_episode(reference, inputs, state, first):
    """torch's own layer, started afresh wherever an episode opens."""
    outputs, finals = [], []
    for column, own_first, own in zip(inputs.unbind(1), first.T, state, strict=True):
        starts = [step for step in range(1, len(column)) if own_first[step]]
        pieces = []
        for start, piece in zip([0, *starts], column.tensor_split(starts), strict=True):
            parts = (own * (not own_first[start]) * (start == 0)).view(-1, 1, 5).unbind()
            output, final = reference(piece, parts if len(parts) > 1 else parts[0])
            pieces.append(output)
        outputs.append(torch.cat(pieces))
        finals.append(torch.cat(final if isinstance(final, tuple) else [final]).flatten())
    return torch.stack(outputs, dim=1).flatten(0, 1), torch.stack(finals)


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize(("ours", "theirs"), [(GRU, nn.GRU), (LSTM, nn.LSTM)])
def test_outputs_and_gradients_are_torchs_over_episode_ends(ours, theirs, at_once):
    torch.manual_seed(0)
    torso = ours((3,), size=5, hidden=[], layer_norm=False, activation="tanh", convolve=True)
    reference = theirs(3, 5)
    torso.cell.load_state_dict({name.removesuffix("_l0"): x for name, x in reference.state_dict().items()})
    if not at_once:
        torso.forward_sequence = None  # As a user's module is run.
    inputs, state = torch.randn(9, 4, 3, requires_grad=True), torch.randn(4, torso.state_size, requires_grad=True)
    first = torch.zeros(9, 4, dtype=torch.bool)
    first[[0, 3, 4, 8, 6], [0, 1, 1, 2, 0]] = True

    found = unroll(torso, inputs.flatten(0, 1), state, first.flatten())
    expected = episode_by_episode(reference, inputs, state, first)
    torch.testing.assert_close(found, expected)
    weights = [torch.randn_like(x) for x in expected]
    torch.testing.assert_close(
        torch.autograd.grad(found, [inputs, state, *torso.parameters()], weights),
        torch.autograd.grad(expected, [inputs, state, *reference.parameters()], weights),
    )
