"""Q-learning's targets and losses. Actions lie on the last axis, and nothing is reduced over the others."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

Loss = Literal["huber", "squared"]
Dueling = Literal["mean", "max"]


def value_of(q: Tensor, action: Tensor) -> Tensor:
    return q.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def greedy(q: Tensor, legal: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The best legal action, and its value."""
    value, action = (q if legal is None else torch.where(legal, q, -torch.inf)).max(dim=-1)
    return action, value


def double_q_target(
    reward: Tensor, discount: Tensor, *, q_select: Tensor, q_evaluate: Tensor, legal: Tensor | None = None
) -> Tensor:
    """One estimate picks the next action and another prices it (van Hasselt, 2010).

    `discount` is γⁿ, or 0 after a termination. The same tensor twice gives Q-learning.
    """
    best_action, _ = greedy(q_select, legal)
    return reward.addcmul(discount, value_of(q_evaluate, best_action))


def td_loss(prediction: Tensor, target: Tensor, kind: Loss) -> Tensor:
    """δ² or, for Huber, δ²/2 within ±1 and |δ| − ½ beyond."""
    loss = functional.huber_loss if kind == "huber" else functional.mse_loss
    return loss(prediction, target, reduction="none")


def dueling_q(value: Tensor, advantage: Tensor, form: Dueling) -> Tensor:
    """Q = V + A − mean A, or − max A (Wang et al., 2016). `value` has a last axis of size 1."""
    baseline = advantage.mean(-1, keepdim=True) if form == "mean" else advantage.amax(-1, keepdim=True)
    return advantage + (value - baseline)
