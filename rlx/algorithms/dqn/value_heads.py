"""What a network's atoms say about a return: its mean alone, or its whole distribution."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn

from rlx.core.errors import UsageError
from rlx.rules.distributions import categorical_projection, quantile_huber_loss
from rlx.rules.q_learning import Loss, td_loss

Distribution = Literal["none", "categorical", "quantile"]


class ValueHead(nn.Module, ABC):
    """An estimate is shaped [..., atoms]."""

    atoms: int

    @abstractmethod
    def mean(self, estimate: Tensor) -> Tensor: ...

    @abstractmethod
    def loss(self, estimate: Tensor, reward: Tensor, discount: Tensor, next_estimate: Tensor) -> Tensor:
        """How far `estimate` is from reward + discount × `next_estimate`. The discount is 0 after a termination."""

    def priority(
        self, loss: Tensor, td_error: Tensor, reward: Tensor, discount: Tensor, next_estimate: Tensor
    ) -> Tensor:
        """What replay goes by. For a distribution it is the loss, since two can differ and have one mean."""
        return loss


class ScalarHead(ValueHead):
    atoms = 1

    def __init__(self, kind: Loss) -> None:
        super().__init__()
        self.kind = kind

    def mean(self, estimate: Tensor) -> Tensor:
        return estimate.squeeze(-1)

    def loss(self, estimate: Tensor, reward: Tensor, discount: Tensor, next_estimate: Tensor) -> Tensor:
        return td_loss(self.mean(estimate), reward.addcmul(discount, self.mean(next_estimate)), self.kind)

    def priority(
        self, loss: Tensor, td_error: Tensor, reward: Tensor, discount: Tensor, next_estimate: Tensor
    ) -> Tensor:
        return td_error


class CategoricalHead(ValueHead):
    """The logits of fixed, evenly spaced returns."""

    support: Tensor
    masses: Tensor  # Of the targets since they were last looked at: beyond the support, and in all.

    def __init__(self, atoms: int, low: float, high: float) -> None:
        super().__init__()
        self.atoms, self.low, self.high = atoms, low, high
        self.register_buffer("support", torch.linspace(low, high, atoms))
        self.register_buffer("masses", torch.zeros(2))
        self._half_gap = (high - low) / (atoms - 1) / 2

    def mean(self, estimate: Tensor) -> Tensor:
        return estimate.softmax(-1) @ self.support

    def loss(self, estimate: Tensor, reward: Tensor, discount: Tensor, next_estimate: Tensor) -> Tensor:
        positions = reward.unsqueeze(-1).addcmul(discount.unsqueeze(-1), self.support)
        masses = next_estimate.softmax(-1)
        is_beyond = (positions < self.low - self._half_gap) | (positions > self.high + self._half_gap)
        self.masses.add_(torch.stack([(masses * is_beyond).sum(), masses.sum()]))
        target = categorical_projection(positions.expand_as(masses), masses, self.low, self.high)
        return -(target * estimate.log_softmax(-1)).sum(-1)

    def priority(
        self, loss: Tensor, td_error: Tensor, reward: Tensor, discount: Tensor, next_estimate: Tensor
    ) -> Tensor:
        """The KL divergence (Hessel et al., 2018): the cross-entropy, less the target's own entropy."""
        positions = reward.unsqueeze(-1).addcmul(discount.unsqueeze(-1), self.support)
        target = categorical_projection(
            positions.expand_as(next_estimate), next_estimate.softmax(-1), self.low, self.high
        )
        return (loss + (target * target.clamp(min=1e-30).log()).sum(-1)).clamp(min=0)

    def cut_share(self) -> float:
        """How much of the targets' mass has lain beyond the support, since the last call."""
        beyond, total = self.masses.tolist()
        self.masses.zero_()
        return beyond / max(total, 1)


class QuantileHead(ValueHead):
    """The returns at the midpoints of equal slices of probability."""

    levels: Tensor

    def __init__(self, atoms: int, kappa: float) -> None:
        super().__init__()
        self.atoms, self.kappa = atoms, kappa
        self.register_buffer("levels", (torch.arange(atoms) + 0.5) / atoms)

    def mean(self, estimate: Tensor) -> Tensor:
        return estimate.mean(-1)

    def loss(self, estimate: Tensor, reward: Tensor, discount: Tensor, next_estimate: Tensor) -> Tensor:
        targets = reward.unsqueeze(-1).addcmul(discount.unsqueeze(-1), next_estimate)
        return quantile_huber_loss(estimate, targets, self.levels, self.kappa)


def make_value_head(
    distribution: Distribution, loss: Loss | None, atoms: int, low: float, high: float, kappa: float
) -> ValueHead:
    if distribution == "none":
        if loss is None:
            raise UsageError("algo.loss=null needs an algo.distribution. Set algo.loss=squared or algo.loss=huber.")
        return ScalarHead(loss)
    if loss is not None and (distribution, loss) != ("quantile", "huber"):
        raise UsageError(
            f"algo.loss={loss} has no meaning with algo.distribution={distribution}, which has its own loss. "
            "Leave algo.loss out."
        )
    if distribution == "quantile":
        return QuantileHead(atoms, kappa)
    if atoms < 2 or low >= high:
        raise UsageError(
            "algo.distribution=categorical needs algo.atoms of 2 or more, and algo.v_min below algo.v_max."
        )
    return CategoricalHead(atoms, low, high)
