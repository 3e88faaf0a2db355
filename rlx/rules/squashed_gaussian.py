"""A Gaussian whose draws go through tanh, and so lie in (−1, 1) (Haarnoja et al., 2018, appendix C)."""

import math

from torch import Tensor
from torch.nn.functional import softplus

_LOG_DEVIATIONS = -20, 2
_LOG_NORMALISER = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)


class SquashedGaussian:
    """`outputs` has the means, and then the logs of the standard deviations."""

    def __init__(self, outputs: Tensor) -> None:
        self.mean, log_deviation = outputs.chunk(2, dim=-1)
        self.log_deviation = log_deviation.clamp(*_LOG_DEVIATIONS)

    def median(self) -> Tensor:
        return self.mean.tanh()

    def sample(self, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The action that standard normal `noise` stands for, and its log density. Gradients flow through both."""
        draw = self.mean + self.log_deviation.exp() * noise
        # The slope of tanh has the log 2 (log 2 + x − softplus(2x)), which stays exact where tanh rounds to 1.
        log_prob = 2 * (softplus(2 * draw) - draw) - self.log_deviation - (0.5 * noise.square() + _LOG_NORMALISER)
        return draw.tanh(), log_prob.sum(-1)
