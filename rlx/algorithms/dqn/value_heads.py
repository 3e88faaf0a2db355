"""What a network's atoms say about a return: its mean alone, or its whole distribution."""

from abc import ABC, abstractmethod
from typing import Literal

import torch
from torch import Tensor, nn

from rlx.algorithms.dqn.support import first_range
from rlx.core.errors import UsageError
from rlx.rules.distributions import categorical_projection, quantile_huber_loss
from rlx.rules.q_learning import LossKind, td_loss

Distribution = Literal["none", "categorical", "quantile"]


class ValueHead(nn.Module, ABC):
    """An estimate is shaped [..., atoms]."""

    atoms: int

    @abstractmethod
    def mean(self, estimate: Tensor) -> Tensor: ...

    def target(self, reward: Tensor, discount: Tensor, next_estimate: Tensor) -> Tensor:
        """The estimate of reward + discount × the next return. The discount is 0 after a termination."""
        return reward.unsqueeze(-1).addcmul(discount.unsqueeze(-1), next_estimate)

    @abstractmethod
    def loss(self, estimate: Tensor, target: Tensor) -> Tensor: ...

    def priority(self, loss: Tensor, td_error: Tensor, target: Tensor) -> Tensor:
        """What replay goes by. For a distribution it is the loss, since two can differ and have one mean."""
        return loss


class ScalarHead(ValueHead):
    atoms = 1

    def __init__(self, kind: LossKind, kappa: float) -> None:
        super().__init__()
        self.kind, self.kappa = kind, kappa

    def mean(self, estimate: Tensor) -> Tensor:
        return estimate.squeeze(-1)

    def loss(self, estimate: Tensor, target: Tensor) -> Tensor:
        return td_loss(self.mean(estimate), self.mean(target), self.kind, self.kappa)

    def priority(self, loss: Tensor, td_error: Tensor, target: Tensor) -> Tensor:
        return td_error


class CategoricalHead(ValueHead):
    """The logits of evenly spaced returns. A support that may widen is saved with the policy."""

    support: Tensor

    def __init__(self, atoms: int, low: float, high: float, *, widens: bool) -> None:
        super().__init__()
        self.atoms = atoms
        self.register_buffer("support", torch.linspace(low, high, atoms), persistent=widens)

    def mean(self, estimate: Tensor) -> Tensor:
        return estimate.softmax(-1) @ self.support

    def target(self, reward: Tensor, discount: Tensor, next_estimate: Tensor) -> Tensor:
        positions = super().target(reward, discount, self.support).expand_as(next_estimate)
        return categorical_projection(positions, next_estimate.softmax(-1), self.support[0], self.support[-1])

    def loss(self, estimate: Tensor, target: Tensor) -> Tensor:
        return -(target * estimate.log_softmax(-1)).sum(-1)

    def priority(self, loss: Tensor, td_error: Tensor, target: Tensor) -> Tensor:
        """The KL divergence (Hessel et al., 2018): the cross-entropy, less the target's own entropy."""
        return (loss + (target * target.clamp(min=1e-30).log()).sum(-1)).clamp(min=0)


class QuantileHead(ValueHead):
    """The returns at the midpoints of equal slices of probability."""

    levels: Tensor

    def __init__(self, atoms: int, kappa: float) -> None:
        super().__init__()
        self.atoms, self.kappa = atoms, kappa
        self.register_buffer("levels", (torch.arange(atoms) + 0.5) / atoms, persistent=False)

    def mean(self, estimate: Tensor) -> Tensor:
        return estimate.mean(-1)

    def loss(self, estimate: Tensor, target: Tensor) -> Tensor:
        return quantile_huber_loss(estimate, target, self.levels, self.kappa)


def make_value_head(
    distribution: Distribution,
    loss: LossKind | None,
    atoms: int,
    ends: tuple[float | None, float | None],
    kappa: float,
    fits_returns: bool,
) -> ValueHead:
    if distribution == "none":
        if loss is None:
            raise UsageError("algo.loss=null needs an algo.distribution. Set algo.loss=squared or algo.loss=huber.")
        return ScalarHead(loss, kappa)
    if loss is not None and (distribution, loss) != ("quantile", "huber"):
        raise UsageError(
            f"algo.loss={loss} has no meaning with algo.distribution={distribution}, which has its own loss. "
            "Leave algo.loss out."
        )
    if distribution == "quantile":
        return QuantileHead(atoms, kappa)
    low, high = first_range(ends, fits_returns)
    if atoms < 2 or low >= high:
        raise UsageError(
            "algo.distribution=categorical needs algo.atoms of 2 or more, and algo.v_min below algo.v_max."
        )
    return CategoricalHead(atoms, low, high, widens=None in ends)
