"""The gradient step of the DQN family, with the networks that it moves."""

from functools import partial

import torch
from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.dqn.network import QDesign, QNetwork
from rlx.algorithms.dqn.value_heads import ValueHead
from rlx.backend.adam import StackedAdam
from rlx.backend.noise import Noise
from rlx.backend.traced_function import TracedFunction
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.replay.buffer import Batch
from rlx.rules.q_learning import estimate_for, greedy, margin_loss


class QUpdate(Stateful):
    """`tau` moves the target after each step. Without it, the target stands still until `sync`."""

    saved = ("network", "target", "learner", "noise", "_target_noise", "_sums", "_summed")

    def __init__(
        self,
        setup: Setup,
        design: QDesign,
        returns: ValueHead,
        *,
        has_target: bool,
        tau: float | None,
        double: bool,
        prioritized: bool,
        margin: float,
        batch_size: int,
        adam_eps: float,
        max_grad_norm: float | None,
    ) -> None:
        seeds, device = setup.seeds, setup.device
        self.returns = returns.to(device)
        self.network = setup.stack(lambda: QNetwork(setup.task, setup.make_torso, design))
        setup.refuse_large_batch(self.network, batch_size)
        self.target = self.network.clone() if has_target else None
        self.learner = StackedAdam(self.network, eps=adam_eps, max_grad_norm=max_grad_norm)
        self.noise = Noise(self.network, seeds, "noise")
        self._target_noise = Noise(self.target or self.network, seeds, "target noise")
        self._tau, self._double, self._prioritized, self._size = tau, double, prioritized, batch_size

        shape = len(seeds), batch_size, design.heads
        self._mean_weight = torch.full(shape, 1 / (batch_size * design.heads), device=device)
        # Losses and |δ|, summed over `_summed` steps. They stay on the device until they are reported.
        self._sums = torch.zeros(2, *shape, device=device)
        self._summed = 0
        self._run_target = TracedFunction(self.target or self.network, self.network)
        self._run_step = TracedFunction(partial(self._step, 0.0), self.network)
        self._run_expert_step = TracedFunction(partial(self._step, margin), self.network)

    def price(self, batch: Batch) -> Tensor:
        """The target network's estimates for the next observations."""
        self._target_noise.draw()
        return self._run_target(batch.next_observation)

    def learn(self, batch: Batch, prices: Tensor, *, from_expert: bool = False) -> Tensor:
        """One step for each batch, where several lie end to end. Returns the last one's priorities, by head."""
        run = self._run_expert_step if from_expert else self._run_step
        columns = *batch, prices.numpy() if prices.is_cpu else prices  # An array is quicker to cut.
        for first in range(0, batch.action.shape[1], self._size):
            self.noise.draw()
            rows = slice(None), slice(first, first + self._size)
            errors = run(*[x if x is None else x[rows] for x in columns])
            self._summed += 1
        return errors

    def _step(
        self,
        margin: float,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Tensor,
        next_action_mask: Tensor | None,
        mask: Tensor | None,
        importance: Tensor | None,
        prices: Tensor,
    ) -> Tensor:
        returns = self.returns
        action, reward, discount = action[..., None], reward[..., None], discount[..., None]  # The same for each head.
        # With `double`, one network picks the next action and the other prices it (van Hasselt, 2010).
        q_select = returns.mean(self.network(next_observation) if self._double else prices)
        best_action, _ = greedy(q_select, None if next_action_mask is None else next_action_mask[..., None, :])
        next_estimate = estimate_for(prices, best_action)

        estimates = self.network(observation, training=True)
        estimate = estimate_for(estimates, action)
        losses = unweighted = returns.loss(estimate, reward, discount, next_estimate)
        if margin:
            losses = losses + margin_loss(returns.mean(estimates), action, margin)
        if mask is not None:
            losses = losses * mask
        if importance is not None:
            losses = losses * importance[..., None]
        self.learner.step(losses, self._mean_weight)
        if self.target and self._tau:
            self.target.move_toward(self.network, self._tau)

        errors = (returns.mean(estimate.detach()) - reward.addcmul(discount, returns.mean(next_estimate))).abs()
        self._sums[0].add_(losses.detach())
        self._sums[1].add_(errors)
        return (
            returns.priority(unweighted.detach(), errors, reward, discount, next_estimate)
            if self._prioritized
            else errors
        )

    def sync(self) -> None:
        assert self.target
        self.target.move_toward(self.network)

    def summed_losses(self) -> Array:
        return self._sums.numpy(force=True)[0]

    def report(self) -> dict[str, Array]:
        loss, error = self._sums.numpy(force=True).mean(axis=(2, 3), dtype=float) / (self._summed or float("nan"))
        self._sums.zero_()
        self._summed = 0
        return {"train/loss": loss, "train/td_error": error}
