"""Losses whose gradients are policy gradients, and the distributions that a policy's outputs describe."""

import math

import torch
from torch import Tensor

from rlx.rules.q_learning import value_of

_ILLEGAL = -1e9  # Finite, so that p × log p is 0.


class Categorical:
    def __init__(self, logits: Tensor, action_mask: Tensor | None = None) -> None:
        self.logits = logits
        self.log_p = (logits if action_mask is None else torch.where(action_mask, logits, _ILLEGAL)).log_softmax(-1)

    def sample(self, gumbel: Tensor) -> Tensor:
        return (self.log_p + gumbel).argmax(-1)

    def mode(self) -> Tensor:
        return self.log_p.argmax(-1)

    def log_prob(self, action: Tensor) -> Tensor:
        return value_of(self.log_p, action)

    def entropy(self) -> Tensor:
        return -(self.log_p.exp() * self.log_p).sum(-1)


class Gaussian:
    """Independent in each dimension."""

    def __init__(self, mean: Tensor, log_deviation: Tensor) -> None:
        self.mean, self.log_deviation = mean, log_deviation.expand_as(mean)

    def sample(self, normal: Tensor) -> Tensor:
        return self.mean.addcmul(self.log_deviation.exp(), normal)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        standard = (action - self.mean) / self.log_deviation.exp()
        return -(self.log_deviation.addcmul(standard, standard, value=0.5) + math.log(2 * math.pi) / 2).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_deviation + math.log(2 * math.pi * math.e) / 2).sum(-1)


def policy_loss(log_prob: Tensor, advantage: Tensor) -> Tensor:
    return -(log_prob * advantage)


def clipped_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """PPO's surrogate (Schulman et al., 2017): nothing is gained by moving the ratio more than `clip` from 1."""
    # The same as the smaller of the plain and the clipped product, with a far cheaper backward pass.
    is_clipped = (ratio.detach() - 1) * advantage.sign() > clip
    return -(torch.where(is_clipped, 1 + clip * advantage.sign(), ratio) * advantage)


def approximate_kl(ratio: Tensor, log_ratio: Tensor) -> Tensor:
    """An unbiased estimate of KL(old ‖ new) that is never negative."""
    return ratio - 1 - log_ratio
