"""Losses whose gradients are policy gradients, and the distributions that a policy's outputs describe."""

import math
from functools import reduce
from itertools import accumulate

import torch
from torch import Tensor

from rlx.rules.q_learning import value_of

_ILLEGAL = -1e9  # Finite, so that p × log p is 0.


class Categorical:
    def __init__(self, logits: Tensor, action_mask: Tensor | None = None) -> None:
        self.logits = self.outputs = logits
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
        self.mean = self.outputs = mean
        self.log_deviation = log_deviation.expand_as(mean)

    def sample(self, normal: Tensor) -> Tensor:
        return self.mean.addcmul(self.log_deviation.exp(), normal)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, action: Tensor) -> Tensor:
        standard = (action - self.mean) / self.log_deviation.exp()
        return -(self.log_deviation.addcmul(standard, standard, value=0.5) + math.log(2 * math.pi) / 2).sum(-1)

    def entropy(self) -> Tensor:
        return (self.log_deviation + math.log(2 * math.pi * math.e) / 2).sum(-1)


class Factored:
    """Independent distributions over the parts of an action, which is a row of floats: its choices, then the rest.

    Each `Categorical` holds choices that have equally many values, with logits shaped [..., choices, values].
    """

    def __init__(self, choices: list[Categorical], rest: Gaussian | None) -> None:
        self._choices, self._rest = choices, [rest] if rest else []

    def sample(self, noise: Tensor) -> Tensor:
        """`noise` is Gumbel's for each value of each choice, and then normal."""
        shapes = [part.log_p.shape[-2:] for part in self._choices]
        *gumbels, normal = noise.tensor_split(list(accumulate(shape.numel() for shape in shapes)), dim=-1)
        drawn = zip(self._choices, gumbels, shapes, strict=True)
        choices = [part.sample(gumbel.unflatten(-1, shape)).float() for part, gumbel, shape in drawn]
        return torch.cat(choices + [part.sample(normal) for part in self._rest], dim=-1)

    def mode(self) -> Tensor:
        return torch.cat([part.mode().float() for part in self._choices] + [part.mean for part in self._rest], dim=-1)

    def log_prob(self, action: Tensor) -> Tensor:
        *chosen, rest = action.tensor_split(list(accumulate(part.log_p.shape[-2] for part in self._choices)), dim=-1)
        terms = [part.log_prob(own.long()).sum(-1) for part, own in zip(self._choices, chosen, strict=True)]
        return reduce(torch.add, terms + [part.log_prob(rest) for part in self._rest])

    def entropy(self) -> Tensor:
        terms = [part.entropy().sum(-1) for part in self._choices]
        return reduce(torch.add, terms + [part.entropy() for part in self._rest])

    @property
    def outputs(self) -> Tensor:
        return torch.cat([part.logits.flatten(-2) for part in self._choices] + [part.mean for part in self._rest], -1)


Distribution = Categorical | Gaussian | Factored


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
