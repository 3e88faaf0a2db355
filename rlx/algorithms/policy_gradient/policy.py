"""The gradient step of every method that is built on `ActorCritic`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from rlx.algorithms.base import Algorithm, Setup, diverged, split_by_seed
from rlx.algorithms.policy_gradient.network import ActorCritic, Design, LikeliestActor
from rlx.algorithms.policy_gradient.scaling import ObservationScaling
from rlx.backend.adam import StackedAdam
from rlx.backend.traced_function import TracedFunction
from rlx.core.state import Stateful
from rlx.core.streams import Streams
from rlx.core.types import Array, Metrics
from rlx.replay.rollout import Columns
from rlx.rules.policy_gradient import Categorical, approximate_kl, clipped_loss, policy_loss
from rlx.rules.q_learning import value_of

_ROWS_AT_ONCE = 512
_INPUTS = ("observation", "action_mask", "action", "log_prob", "advantage", "target", "weight")


@dataclass(frozen=True)
class Objective:
    entropy_bonus: float = 0.0
    critic_weight: float = 1.0
    clip: float | None = None


class PolicyUpdate(Stateful):
    """Descends the sum over rows of `weight` × loss. A batch has the columns of `_INPUTS` that its loss needs.

    The policy ascends `advantage` × log π, or PPO's surrogate, and the critic regresses on `target`.
    """

    saved = ("network", "learner", "scaling", "_sums", "_summed")

    def __init__(
        self, setup: Setup, design: Design, objective: Objective, adam_eps: float, max_grad_norm: float | None
    ) -> None:
        if setup.task.observations.is_image:
            design = replace(design, normalise_observations=False)
        self.design, self._objective = design, objective
        self.network = setup.stack(lambda: ActorCritic(setup.task, setup.make_torso, design))
        self.template = cast(ActorCritic, self.network.modules[0])  # For the methods that use no weights.
        self.learner = StackedAdam(self.network, eps=adam_eps, max_grad_norm=max_grad_norm)
        self.scaling = ObservationScaling(self.network) if design.normalise_observations else None
        self.scale = self.network.buffers["scale"]

        self._tags = ["train/loss", *["train/entropy"] * design.has_policy]
        self._tags += ["train/approx_kl", "train/clip_fraction"] * (objective.clip is not None)
        self._sums = torch.zeros(len(self._tags), len(setup.seeds), device=setup.device)
        self._summed = np.zeros(len(setup.seeds))
        self._run_step = TracedFunction(partial(self._pass, accumulates=False), self.network)
        self._run_accumulate = TracedFunction(partial(self._pass, accumulates=True), self.network)
        self._run_decide = TracedFunction(self._decide, self.network)
        self._run_policy_gradient = TracedFunction(self._policy_pass, self.network)

    def step(self, batch: Columns) -> None:
        """Each column is shaped [seeds, rows, ...], and each seed's weights sum to 1."""
        self._run_step(*map(batch.get, _INPUTS))
        self._summed += 1

    def step_in_batches(self, rows: Columns, epochs: int, batch_size: int | None, streams: Streams) -> None:
        self.step_on_each(rows, batches_of(rows, epochs, batch_size, streams))

    def step_on_each(self, rows: Columns, batches: list[Any]) -> None:
        """`batches` are indices from `batches_of`. Rows that are not `present` count for nothing."""
        for index in batches:
            batch = {name: rows[name][index] for name in _INPUTS if name in rows}
            shares = _shares(rows["present"][index]) if "present" in rows else _equal_shares(batch["action"].shape[:2])
            self.step(batch | {"weight": shares})

    def decide(self, observation: Array, action_mask: Array | None, streams: Streams | None) -> Columns:
        """An `action` for each row, [seeds, rows], with its `log_prob`; and `taken`, as the environment takes it.

        With no `streams` to draw from, it is the likeliest. Discrete actions also give every `log_p`.
        """
        seeds, rows = observation.shape[:2]
        size = self.template.actions.size
        noise = self.draw_noise(streams, rows) if streams else np.zeros((seeds, rows, size), np.float32)
        return {
            name: x.numpy(force=True).copy() for name, x in self._run_decide(observation, action_mask, noise).items()
        }

    def decide_on_device(self, policy: Tensor, action_mask: Tensor | None, noise: Tensor) -> dict[str, Tensor]:
        distribution = self.template.distribution(policy, action_mask)
        action = distribution.sample(noise)
        decided = {"action": action, "log_prob": distribution.log_prob(action), "taken": self.template.actions(action)}
        return decided | {"log_p": distribution.log_p} if isinstance(distribution, Categorical) else decided

    def _decide(self, observation: Tensor, action_mask: Tensor | None, noise: Tensor) -> dict[str, Tensor]:
        return self.decide_on_device(self.template.split(self.network(observation))[0], action_mask, noise)

    def draw_noise(self, streams: Streams, rows: int) -> Array:
        """What the policy's distribution samples by, shaped [seeds, rows, actions]."""
        count = rows * self.template.actions.size
        if self.template.actions.is_continuous:
            noise = streams.normal(count)
        else:
            noise = -np.log(1e-300 - np.log(streams.uniform(count) + 1e-300)).astype(np.float32)  # Gumbel's.
        return noise.reshape(len(noise), rows, -1)

    def step_on_uneven(self, batches: list[Columns]) -> None:
        """One step, on a batch of any length for each seed."""
        for piece in _even_pieces(batches):
            self._run_accumulate(*map(piece.get, _INPUTS))
        self.learner.step_on_total()
        self._summed += [batch["weight"].sum() for batch in batches]

    def policy_gradient(self, batches: list[Columns]) -> Array:
        """The gradient of Σ `weight` × log π, shaped [seeds, parameters]. Nothing is learned."""
        for piece in _even_pieces(batches, _ROWS_AT_ONCE // 4):
            self._run_policy_gradient(*map(piece.get, ("observation", "action_mask", "action", "weight")))
        gradient = self.learner.total.numpy(force=True).astype(float)
        self.learner.total.zero_()
        return gradient

    def _policy_pass(self, observation: Tensor, action_mask: Tensor | None, action: Tensor, weight: Tensor) -> None:
        policy, _ = self.template.split(self.network(observation, differentiable=True))
        self.learner.accumulate(self.template.distribution(policy, action_mask).log_prob(action), weight)

    def _pass(
        self,
        observation: Tensor,
        action_mask: Tensor | None,
        action: Tensor,
        old_log_prob: Tensor,
        advantage: Tensor,
        target: Tensor,
        weight: Tensor,
        *,
        accumulates: bool,
    ) -> None:
        objective, terms, watched = self._objective, [], []
        policy, critic = self.template.split(self.network(observation, training=True))
        if self.design.has_policy:
            distribution = self.template.distribution(policy, action_mask)
            log_prob = distribution.log_prob(action)
            with torch.set_grad_enabled(objective.entropy_bonus > 0):
                watched.append(entropy := distribution.entropy())
            if objective.clip is None:
                terms.append((1.0, policy_loss(log_prob, advantage)))
            else:
                ratio = (log_ratio := log_prob - old_log_prob).exp()
                terms.append((1.0, clipped_loss(ratio, advantage, objective.clip)))
                with torch.no_grad():
                    watched += [approximate_kl(ratio, log_ratio), ((ratio - 1).abs() > objective.clip).float()]
            if objective.entropy_bonus:
                terms.append((-objective.entropy_bonus, entropy))
        if self.design.critic != "none":
            value = critic.squeeze(-1) if self.design.critic == "state" else value_of(critic, action)
            terms.append((objective.critic_weight, torch.nn.functional.mse_loss(value, target, reduction="none")))

        losses = terms[0][1]
        for factor, term in terms[1:]:
            losses = losses.add(term, alpha=factor)
        (self.learner.accumulate if accumulates else self.learner.step)(losses, weight)
        with torch.no_grad():
            self._sums.add_((torch.stack([losses, *watched]) * weight).sum(-1))

    def report(self) -> dict[str, Array]:
        means = self._sums.numpy(force=True) / np.where(self._summed > 0, self._summed, np.nan)
        self._sums.zero_()
        self._summed[:] = 0
        return dict(zip(self._tags, means, strict=True))

    def faults(self) -> dict[int, str]:
        return diverged(self._sums.numpy(force=True)[0])


def batches_of(rows: Columns, epochs: int, batch_size: int | None, streams: Streams) -> list[Any]:
    """The index of each batch in so many passes over a rollout, which is shuffled if it is cut up."""
    seeds, count = rows["action"].shape[:2]
    if batch_size is None or batch_size >= count:
        return [...] * epochs
    orders = [streams.uniform(count).argsort(axis=1) for _ in range(epochs)]
    parts = -(-count // batch_size)
    return [(np.arange(seeds)[:, None], chosen) for order in orders for chosen in np.array_split(order, parts, axis=1)]


def _shares(present: Array) -> Array:
    return (present / present.sum(axis=1, keepdims=True).clip(min=1)).astype(np.float32)


@cache
def _equal_shares(shape: tuple[int, int]) -> Array:
    return _shares(np.ones(shape, bool))


def _even_pieces(batches: list[Columns], size: int = _ROWS_AT_ONCE) -> Iterator[Columns]:
    """Batches of one shape. A seed that has run out repeats its rows, with no weight."""
    lengths = [len(batch["weight"]) for batch in batches]
    filler = batches[int(np.argmax(lengths))]
    sources = [batch if length else filler for batch, length in zip(batches, lengths, strict=True)]
    for start in range(0, max(lengths), size):
        rows = np.arange(start, start + size)
        piece = {
            name: np.stack([source[name].take(rows % len(source[name]), axis=0) for source in sources])
            for name in _INPUTS
            if name in filler
        }
        yield piece | {"weight": (piece["weight"] * (rows < np.array(lengths)[:, None])).astype(np.float32)}


class PolicyAlgorithm(Algorithm):
    """What follows from having a `PolicyUpdate`."""

    def __init__(self, setup: Setup, update: PolicyUpdate) -> None:
        self.update, self.network = update, update.network
        self.predicts_values = update.design.critic != "none"
        self._seeds = len(setup.seeds)
        self._run_likeliest = TracedFunction(self._likeliest, self.network)

    def _likeliest(self, observation: Tensor, action_mask: Tensor | None) -> tuple[Tensor, Tensor]:
        outputs, template = self.network(observation), self.update.template
        action, _ = template.likeliest(outputs, action_mask)
        _, critic = template.split(outputs)
        value = critic.sum(-1) if self.update.design.critic in ("none", "state") else value_of(critic, action)
        return action, value * self.update.scale

    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        action, value = self._run_likeliest(*split_by_seed(self._seeds, observation, action_mask))
        return action.flatten(0, 1).numpy(force=True).copy(), value.numpy(force=True).flatten()

    def policies(self) -> dict[str, Tensor]:
        return self.network.by_name()

    def actor(self, seed_index: int) -> LikeliestActor:
        return LikeliestActor(cast(ActorCritic, self.network.modules[seed_index]))

    def report(self) -> Metrics:
        return (self.collector.report() if self.collector else {}) | self.update.report()

    def faults(self) -> dict[int, str]:
        return self.update.faults() | (self.collector.faults if self.collector else {})

    def nbytes(self, steps: int | None = None) -> int:
        return 5 * self.network.weights.nbytes
