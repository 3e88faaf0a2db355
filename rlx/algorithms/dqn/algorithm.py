"""Deep Q-learning. Every member of the family, from naive DQN to Rainbow, is a setting of this one class."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
from torch import Tensor, nn

from rlx.algorithms.base import Setup
from rlx.algorithms.dqn.loss import dqn_loss
from rlx.algorithms.dqn.network import Cached, QDesign, QNetwork, greedy_choice
from rlx.algorithms.dqn.overlap import Overlap, is_overlapped
from rlx.algorithms.dqn.scaling import Scaling
from rlx.algorithms.dqn.support import Support
from rlx.algorithms.dqn.value_heads import Distribution, make_value_head
from rlx.algorithms.off_policy import Transitions, Updates
from rlx.algorithms.pretraining import Pretraining
from rlx.backend import Adam, Loss, Networks
from rlx.backend.noise import Noise
from rlx.backend.stacked_module import StackedModule
from rlx.core.errors import UsageError
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams
from rlx.core.types import Array, Count, Fraction, Metrics, Natural, NonNegative, Positive, PositiveFraction
from rlx.envs.collector import Step
from rlx.envs.datasets import DatasetName
from rlx.evaluation.exact import exact_for_network
from rlx.replay.buffer import Batch
from rlx.rules.exploration import epsilon_greedy
from rlx.rules.q_learning import Dueling, LossKind, greedy, margin_loss

_IMAGES_AT_ONCE, _VECTORS_AT_ONCE = 256, 2_048


class DQN(Pretraining):
    """conf/algo/dqn.yaml explains each setting. A variant overrides `loss`, `explore` or `best_action`."""

    saved = ("_noise", "_target_noise", "_support", "_acting_head")
    best_action = staticmethod(greedy_choice)

    def __init__(
        self,
        setup: Setup,
        *,
        gamma: Fraction,
        n_step: Count,
        double: bool,
        dueling: Dueling | bool,
        distribution: Distribution,
        atoms: Count,
        v_min: float | None,
        v_max: float | None,
        kappa: Positive,
        heads: Count,
        mask_probability: PositiveFraction,
        prior_scale: NonNegative,
        noisy: bool,
        noise_scale: Positive,
        value_scale: Positive,
        loss: LossKind | None,
        target: Literal["none", "periodic", "average"],
        target_every: Count,
        tau: PositiveFraction | None,
        epsilon: Schedule,
        learning_starts: Natural,
        train_every: Count,
        updates: Updates,
        overlap: bool | Literal["auto"],
        batch_size: Count,
        lr: Positive,
        lr_schedule: Schedule,
        adam_eps: Positive,
        max_grad_norm: Positive | None,
        average_steps: Natural,
        dataset: DatasetName | None,
        pretrain_updates: Natural,
        head_start: Natural,
        expert_every: Natural,
        margin: NonNegative,
        normalise_observations: bool = False,
        normalise_returns: bool = False,
    ) -> None:
        task, seeds = setup.task, setup.seeds
        if double and target == "none":
            raise UsageError(
                "algo.double=true needs a second network to evaluate the action, but algo.target=none. "
                "Set algo.target=periodic or algo.target=average."
            )
        if mask_probability < 1 and heads == 1:
            raise UsageError("algo.mask_probability splits the data among heads, but algo.heads=1. Raise that.")
        overlap = is_overlapped(setup, overlap, target)
        self._heads, self._mask_probability = heads, mask_probability
        # A user's code may draw from the global generators, which two threads cannot share.
        self.torch_users = 2 if overlap and setup.threads > 1 and not setup.is_users else 1
        value_head = make_value_head(distribution, loss, atoms, (v_min, v_max), kappa, normalise_returns)
        self._actions = task.actions
        super().__init__(
            setup,
            gamma=gamma,
            n_step=n_step,
            batch_size=batch_size,
            learning_starts=learning_starts,
            train_every=train_every,
            updates=updates,
        )
        self._double, self._epsilon, self._margin = double, epsilon, margin
        self._overlap = Overlap(self.replay, self.collector, threaded=self.torch_users > 1) if overlap else None
        self._sync_every = target_every if target == "periodic" else None

        backend = self.backend
        form: Dueling | None = "mean" if dueling is True else dueling or None
        design = QDesign(
            heads=heads,
            value_head=value_head,
            dueling=form,
            scale=value_scale,
            noise=noise_scale if noisy else None,
            prior_scale=prior_scale,
            normalise_observations=normalise_observations,
            has_unit=normalise_returns and distribution != "categorical",
        )
        online = backend.add_network("online", lambda: QNetwork(task, setup.make_torso, design))
        setup.refuse_large_batch(online, batch_size)
        if target == "none":
            for networks in backend.networks:
                networks.target = networks.online
        else:
            # By default, an average lags by as many steps as lie between a periodic target's copies.
            tau = tau or min(train_every / (updates * target_every), 1)
            backend.add_target("target", of="online", tau=tau if target == "average" else None)
        self._policy = self._add_average("online", average_steps)
        self.add_update(self._loss, trains="online", optimiser=Adam(lr, lr_schedule, adam_eps, max_grad_norm))
        self._noise = Noise(online, seeds, "noise")
        self._target_noise = Noise(backend.stacks.get("target", online), seeds, "target noise")
        self._policy_noise = Noise(self._policy, [], "none")
        self._support = None
        if distribution == "categorical":
            stacks = list(backend.stacks.values())
            self._support = Support(stacks, (v_min, v_max), task.num_envs, gamma, fits_returns=normalise_returns)
        is_scaled = design.has_unit or online.modules[0].normaliser is not None
        self._scaling = Scaling(backend.stacks, task.num_envs, gamma) if is_scaled else None

        self._exact = exact_for_network(task, setup.rewards, gamma) if setup.trains else None
        self._q_values = backend.trace(_q_values, stacks={"online": self._policy}, trains=False)
        if demonstrations := self._use_demonstrations(dataset, pretrain_updates, expert_every):
            if self._scaling:
                self._scaling.follow_demonstrations(demonstrations.steps(setup.rewards, gamma))
            if self._support and normalise_returns:
                self._support.follow_demonstrations(demonstrations.steps(setup.rewards, gamma))
        self._head_start = head_start if dataset else 0

        self._acting_head = np.zeros(len(seeds) * task.num_envs, np.int64)
        # While neither the target network nor the priorities move, several batches are sampled at once.
        is_still = target == "periodic" and not (self.replay.prioritized or noisy or overlap)
        samples = _IMAGES_AT_ONCE if task.observations.is_image else _VECTORS_AT_ONCE
        self._updates_at_once = max(samples // batch_size, 1) if is_still else 1
        # Images then go through the target network at once too, since a larger batch repeats more of its patches.
        self._evaluates_ahead = is_still and task.observations.is_image
        self._next_estimates = backend.trace(_target_estimates, on_device=True)

    def saved_names(self) -> list[str]:
        return [*super().saved_names(), *["_scaling"] * bool(self._scaling)]

    def loss(self, networks: Networks, batch: Transitions) -> Loss | Tensor:
        return dqn_loss(networks, batch, double=self._double)

    def explore(self, networks: Networks, observation: Tensor, action_mask: Tensor | None) -> Tensor:
        """Each head's best action, or one for all heads. ε-greedy is applied to it."""
        q = networks.online.value_head.mean(networks.online.estimates(observation))
        return greedy(q, None if action_mask is None else action_mask[:, None])[0]

    def _loss(self, networks: Networks, batch: Transitions, next_estimates: Tensor | None, from_expert: bool) -> Loss:
        own = Networks(**vars(networks))
        if next_estimates is not None:
            own.target = Cached(networks.target, batch.next_observation, next_estimates)
        if from_expert:
            own.online = Cached(networks.online, batch.observation, networks.online.estimates(batch.observation))
        loss = Loss.of(self.loss(own, batch), self.loss)
        if from_expert:
            q = own.online.in_units(own.online.value_head.mean(own.online.known))
            loss.value = loss.value + margin_loss(q, batch.action[:, None], self._margin).mean()
        return loss

    @property
    def schedule_step(self) -> int:
        return self._head_start + self.steps

    @property
    def _has_learned(self) -> bool:
        return self._pretrained > 0 or self.steps > self._learning_starts

    def __exit__(self, *exception: object) -> None:
        if self._overlap:
            self._overlap.close()
        super().__exit__()

    def _play_and_learn(self) -> None:
        if self._scaling:
            self._scaling.follow_observations(self.collector.observation, has_learned=self._has_learned)
        if self._overlap:
            step = self._overlap.iterate(
                self._rounds(),
                act=self._training_actions,
                evaluate=self._evaluate_ahead,
                learn=self._learn,
                end_round=self._end_round,
            )
            self._store(step)
        else:
            self._store(self.collector.step(self._training_actions()))
            for due, syncs in self._rounds():
                for start in range(0, len(due), self._updates_at_once):
                    self._learn_from_each(self.replay.sample(due[start : start + self._updates_at_once]))
                self._end_round(due, syncs)
        self.steps += self.stride
        self._move_average()

    def _store(self, step: Step) -> None:
        self.replay.add(step)
        if self._support:
            self._support.follow(step)
        if self._scaling:
            self._scaling.follow_rewards(step, has_learned=self._has_learned)

    def _learn_from_each(self, batches: Batch) -> None:
        """They lie end to end."""
        self._target_noise.draw()
        next_estimates = self._next_estimates(batches.next_observation) if self._evaluates_ahead else None
        size = self.replay.spec.batch_size
        for first in range(0, batches.action.shape[1], size):
            rows = slice(None), slice(first, first + size)
            *batch, known = [x if x is None else x[rows] for x in (*batches, next_estimates)]
            self._reprioritize(self._learn(Batch._make(batch), known))

    def _learn(self, batch: Batch, *extra: Any) -> Array | None:
        self._noise.draw()
        return super()._learn(batch, *extra, False)

    def _evaluate_ahead(self, next_observation: Array) -> Any:
        self._target_noise.draw()
        return self._next_estimates(next_observation)

    def _rounds(self) -> Iterator[tuple[list[int], bool]]:
        """The steps at which this iteration's updates are due, in runs, and whether a sync follows each run."""
        first, last = self.steps + 1, self.steps + self.stride
        if period := self._sync_every:
            for sync in range(first + -first % period, last + 1, period):
                yield list(self._due(range(first, sync + 1))), True
                first = sync + 1
        yield list(self._due(range(first, last + 1))), False

    def _end_round(self, due: list[int], syncs: bool) -> None:
        self._revisit_expert(due)
        if syncs:
            self.backend.sync("target")

    def _pretrain(self) -> None:
        """The target is synced after as many updates as it will be later."""
        super()._pretrain()
        if self._sync_every and self._pretrained % max(self._sync_every * self._updates // self._train_every, 1) == 0:
            self.backend.sync("target")

    def _learn_from_expert(self, batch: Batch) -> None:
        self._target_noise.draw()
        self._noise.draw()
        super()._learn(batch, None, True)

    def _training_actions(self) -> Array:
        collector = self.collector
        self._noise.draw()
        best = self._explored()
        if best.ndim > 1:  # An action for each head.
            drawn = self._exploration.integers(self.stride, below=self._heads).ravel()
            np.copyto(self._acting_head, drawn, where=collector.first)
            best = best[np.arange(len(drawn)), self._acting_head]
        uniform = self._exploration.uniform(self.stride).ravel()
        return epsilon_greedy(best, self._epsilon(self.schedule_step), uniform, self._actions, collector.action_mask)

    def policy_networks(self) -> dict[str, StackedModule]:
        return super().policy_networks() | {"online": self._policy}

    def act(
        self, observation: Array, action_mask: Array | None, streams: Streams | None = None, state: Array | None = None
    ) -> tuple[Array, Array]:
        self._policy_noise.clear()
        return super().act(observation, action_mask)

    def actor(self, seed_index: int) -> nn.Module:
        self._policy_noise.clear()
        return super().actor(seed_index)

    def assess(self) -> dict[str, Array]:
        if self._exact is None:
            return {}
        self._policy_noise.clear()
        return self._exact.errors(self._q_values(np.tile(self._exact.observations, (len(self.setup.seeds), 1, 1))))

    def report(self) -> Metrics:
        return {**super().report(), "train/epsilon": self._epsilon(self.schedule_step)}


def _target_estimates(networks: Networks, observation: Tensor) -> Tensor:
    return networks.target.estimates(observation)


def _q_values(networks: Networks, observation: Tensor) -> Tensor:
    return networks.online(observation)
