"""Deep Q-learning. Naive, plain, double and dueling DQN are settings of this one class."""

from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rlx.algorithms.base import Algorithm, Setup
from rlx.core.errors import UsageError
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams
from rlx.core.types import Array, Count, Fraction, Natural, Positive, PositiveFraction
from rlx.envs.collector import Collector
from rlx.learning.learner import Learner
from rlx.learning.program import Program
from rlx.learning.stack import Stack
from rlx.networks.q_network import GreedyActor, QNetwork
from rlx.replay.buffer import Demand
from rlx.rules.exploration import epsilon_greedy
from rlx.rules.q_learning import Dueling, Loss, double_q_target, greedy, td_loss, value_of

_SAMPLES_AT_ONCE = 256


class DQN(Algorithm):
    """conf/algo/dqn.yaml explains each setting."""

    saved = (
        "steps",
        "network",
        "target",
        "learner",
        "replay",
        "collector",
        "_exploration",
        "_sums",
        "_summed",
    )

    def __init__(
        self,
        setup: Setup,
        *,
        gamma: Fraction,
        n_step: Count,
        double: bool,
        dueling: Dueling | bool,
        value_scale: Positive,
        loss: Loss,
        target: Literal["none", "periodic", "average"],
        target_every: Count,
        tau: PositiveFraction,
        epsilon: Schedule,
        learning_starts: Natural,
        train_every: Count,
        updates: Count,
        batch_size: Count,
        lr: Positive,
        lr_schedule: Schedule,
        adam_eps: Positive,
        max_grad_norm: Positive | None,
    ) -> None:
        if double and target == "none":
            raise UsageError(
                "algo.double=true needs a second network to price the action, but algo.target=none. "
                "Set algo.target=periodic or algo.target=average."
            )
        self.gamma, self._double, self._loss = gamma, double, loss
        self._target_kind, self._target_every, self._tau = target, target_every, tau
        self._learning_starts, self._train_every, self._updates = learning_starts, train_every, updates
        self._epsilon, self._lr, self._lr_schedule = epsilon, lr, lr_schedule
        self._task, self._seeds = setup.task, len(setup.seeds)
        self._actions = setup.task.actions

        form: Dueling | None = "mean" if dueling is True else dueling or None
        self.replay = setup.make_replay(Demand(setup.task, setup.seeds, batch_size, n_step, gamma))
        self.network = Stack.initialise(
            lambda: QNetwork(setup.task, setup.make_torso, form, value_scale), setup.seeds, setup.device
        )
        self.target = None if target == "none" else self.network.clone()
        self.learner = Learner(self.network, eps=adam_eps, max_grad_norm=max_grad_norm)
        self.collector = Collector(setup.task, setup.seeds, setup.rewards, gamma, setup.threads)
        self.steps = 0

        self._exploration = Streams(setup.seeds, "exploration")
        self._mean_weight = torch.full((self._seeds, batch_size), 1 / batch_size, device=setup.device)
        # Losses and |δ|, summed over `_summed` updates. They stay on the device until they are reported.
        self._sums = torch.zeros(2, self._seeds, batch_size, device=setup.device)
        self._summed = 0
        # While neither the target network nor the priorities move, several batches are priced in one pass.
        is_still = target == "periodic" and not self.replay.prioritized
        self._updates_at_once = max(_SAMPLES_AT_ONCE // batch_size, 1) if is_still else 1
        self._run_target = Program(self.target or self.network, self.network)
        self._run_update = Program(self._update, self.network)
        self._run_greedy = Program(lambda inputs, legal: greedy(self.network(inputs), legal), self.network)

    def iterate(self) -> None:
        collector, width = self.collector, self._task.num_envs
        best, _ = self.act(collector.observation, collector.legal)
        uniform = self._exploration.uniform(width).ravel()
        actions = epsilon_greedy(best, self._epsilon(self.steps), uniform, self._actions, collector.legal)
        self.replay.add(collector.step(actions))

        # Walking the steps one by one keeps every period exact, however many environments there are.
        self.learner.set_lr(self._lr * self._lr_schedule(self.steps))
        due: list[int] = []
        for step in range(self.steps + 1, self.steps + width + 1):
            if step % self._train_every == 0 and step > self._learning_starts:
                due += [step] * self._updates
            if step % self._target_every == 0 and self.target and self._target_kind == "periodic":
                self._learn(due)
                due = []
                self.target.move_toward(self.network)
        self._learn(due)
        self.steps += width

    def _learn(self, due: list[int]) -> None:
        """One update for each entry, which is the step that it was due at."""
        size = self.replay.demand.batch_size
        for start in range(0, len(due), self._updates_at_once):
            batch = self.replay.sample(due[start : start + self._updates_at_once])
            columns = (*batch, self._run_target(batch.next_observation))
            for first in range(0, batch.action.shape[1], size):
                errors = self._run_update(*(x if x is None else x[:, first : first + size] for x in columns))
            if self.replay.prioritized:
                self.replay.reprioritize(errors.numpy(force=True))
        self._summed += len(due)

    def _update(
        self,
        observation: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_observation: Tensor,
        next_legal: Tensor | None,
        importance: Tensor | None,
        q_evaluate: Tensor,
    ) -> Tensor:
        """One gradient step for every seed. Returns |δ| for each transition."""
        q_select = self.network(next_observation) if self._double else q_evaluate
        target = double_q_target(reward, discount, q_select=q_select, q_evaluate=q_evaluate, legal=next_legal)

        prediction = value_of(self.network(observation, training=True), action)
        losses = td_loss(prediction, target, self._loss)
        if importance is not None:
            losses = losses * importance
        self.learner.step(losses, self._mean_weight)
        if self.target and self._target_kind == "average":
            self.target.move_toward(self.network, self._tau)

        errors = (prediction.detach() - target).abs()
        self._sums[0].add_(losses.detach())
        self._sums[1].add_(errors)
        return errors

    def act(self, observation: Array, legal: Array | None) -> tuple[Array, Array]:
        action, value = self._run_greedy(
            observation.reshape(self._seeds, -1, *observation.shape[1:]),
            None if legal is None else legal.reshape(self._seeds, -1, self._actions),
        )
        return action.numpy(force=True).flatten(), value.numpy(force=True).flatten()

    def actor(self, position: int) -> GreedyActor:
        return GreedyActor(self.network.modules[position])

    def report(self) -> dict[str, Array]:
        loss, error = self._sums.numpy(force=True).mean(axis=-1, dtype=float) / (self._summed or np.nan)
        self._sums.zero_()
        self._summed = 0
        epsilon = np.full(self._seeds, self._epsilon(self.steps))
        return self.collector.report() | {
            "train/loss": loss,
            "train/td_error": error,
            "train/epsilon": epsilon,
        }

    def faults(self) -> dict[int, str]:
        finite = np.isfinite(self._sums.numpy(force=True)[0])
        if finite.all():
            return self.collector.faults
        diverged = np.flatnonzero(~finite.all(axis=1)).tolist()
        cause = "the loss is not finite; try a lower algo.lr or reward.scale"
        return dict.fromkeys(diverged, cause) | self.collector.faults

    def nbytes(self, steps: int | None = None) -> int:
        return self.replay.nbytes(steps) + 5 * self.network.weights.nbytes

    def update_cost(self) -> int:
        return self.network.weights.numel() * self.replay.demand.batch_size
