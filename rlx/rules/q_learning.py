"""Q-learning's choices and losses. Actions lie on the last axis unless said, and no batch is reduced."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

LossKind = Literal["huber", "squared"]
Dueling = Literal["mean", "max", "uncentred"]


def value_of(q: Tensor, action: Tensor) -> Tensor:
    return q.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def estimate_for(estimates: Tensor, action: Tensor) -> Tensor:
    """From [..., actions, atoms], the atoms of one action. `action` broadcasts over the leading axes."""
    index = action[..., None, None].expand(*estimates.shape[:-2], 1, estimates.shape[-1])
    return estimates.gather(-2, index).squeeze(-2)


def greedy(q: Tensor, action_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The best legal action, and its value."""
    value, action = (q if action_mask is None else torch.where(action_mask, q, -torch.inf)).max(dim=-1)
    return action, value


def vote(q: Tensor, action_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """From [..., heads, actions], the action that most heads prefer, and the best of their mean values.

    The mean values also break ties.
    """
    if q.shape[-2] == 1:
        return greedy(q.squeeze(-2), action_mask)
    choices, _ = greedy(q, None if action_mask is None else action_mask.unsqueeze(-2))
    votes = (choices.unsqueeze(-1) == torch.arange(q.shape[-1], device=q.device)).sum(-2)
    mean = q.mean(-2)
    return greedy(mean, votes == votes.amax(-1, keepdim=True))[0], greedy(mean, action_mask)[1]


def td_loss(prediction: Tensor, target: Tensor, kind: LossKind, kappa: float = 1.0) -> Tensor:
    """δ² or, for Huber, δ²/2 within ±κ and κ(|δ| − κ/2) beyond."""
    if kind == "huber":
        return functional.huber_loss(prediction, target, reduction="none", delta=kappa)
    return functional.mse_loss(prediction, target, reduction="none")


def margin_loss(q: Tensor, expert_action: Tensor, margin: float) -> Tensor:
    """Zero once the expert's action beats every other by `margin` (Hester et al., 2018)."""
    is_expert = expert_action.unsqueeze(-1) == torch.arange(q.shape[-1], device=q.device)
    return torch.where(is_expert, q, q + margin).amax(-1) - (q * is_expert).sum(-1)


def dueling_q(value: Tensor, advantage: Tensor, form: Dueling) -> Tensor:
    """Q = V + A − mean A, or − max A (Wang et al., 2016). `value` has a last axis of size 1.

    Uncentred, Q = V + A, which leaves V and A free to drift in opposite directions.
    """
    if form == "uncentred":
        return advantage + value
    baseline = advantage.mean(-1, keepdim=True) if form == "mean" else advantage.amax(-1, keepdim=True)
    return advantage + (value - baseline)
