"""Rules for distributions of returns. Atoms lie on the last axis."""

import torch
from torch import Tensor
from torch.nn import functional


def categorical_projection(positions: Tensor, masses: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    """Move masses onto as many evenly spaced atoms from `low` to `high` (Bellemare et al., 2017).

    Each is split between its two neighbours by nearness, and one beyond an end goes to that end.
    """
    last = masses.shape[-1] - 1
    place = ((positions - low) * (last / (high - low))).nan_to_num(0).clamp(0, last)
    # Short of the last atom, so that there is always one above and a mass exactly on an atom is not lost.
    below = place.floor().clamp(max=last - 1)
    upper_share = masses * (place - below)
    index = below.long()
    return (
        torch.zeros_like(masses).scatter_add_(-1, index, masses - upper_share).scatter_add_(-1, index + 1, upper_share)
    )


def quantile_huber_loss(quantiles: Tensor, targets: Tensor, levels: Tensor, kappa: float = 1.0) -> Tensor:
    """Summed over the quantiles at `levels` and averaged over the targets (Dabney et al., 2018)."""
    quantiles, targets = torch.broadcast_tensors(quantiles.unsqueeze(-1), targets.unsqueeze(-2))
    levels = levels.unsqueeze(-1) / targets.shape[-1]
    weights = torch.where(targets < quantiles, 1 / targets.shape[-1] - levels, levels)
    return (weights * functional.huber_loss(quantiles, targets, reduction="none", delta=kappa)).sum((-2, -1))
