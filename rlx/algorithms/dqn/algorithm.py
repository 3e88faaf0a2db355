"""Deep Q-learning. Every member of the family, from naive DQN to Rainbow, is a setting of this one class."""

import logging
from collections.abc import Iterator
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from rlx.algorithms.base import Algorithm, Setup, diverged, split_by_seed
from rlx.algorithms.dqn.loss import QUpdate
from rlx.algorithms.dqn.network import GreedyActor, QDesign
from rlx.algorithms.dqn.policy import QPolicy
from rlx.algorithms.dqn.value_heads import CategoricalHead, Distribution, make_value_head
from rlx.backend.traced_function import TracedFunction
from rlx.core.errors import UsageError
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams
from rlx.core.types import Array, Count, Fraction, Metrics, Natural, NonNegative, Positive, PositiveFraction
from rlx.core.worker import BackgroundWorker
from rlx.envs.collector import Collector
from rlx.envs.datasets import DatasetName, load_dataset
from rlx.evaluation.exact import exact_for_network
from rlx.replay.buffer import Batch, Replay, ReplaySpec
from rlx.replay.demonstrations import Demonstrations
from rlx.replay.uniform import NoReplay
from rlx.rules.exploration import epsilon_greedy
from rlx.rules.q_learning import Dueling, Loss, greedy

log = logging.getLogger(__name__)

_SAMPLES_AT_ONCE = 256


class DQN(Algorithm):
    """conf/algo/dqn.yaml explains each setting."""

    saved = (
        "steps",
        "update",
        "policy",
        "replay",
        "collector",
        "_exploration",
        "_acting_head",
        "_expert",
        "_pretrained",
    )
    collector: Collector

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
        v_min: float,
        v_max: float,
        kappa: Positive,
        heads: Count,
        mask_probability: PositiveFraction,
        prior_scale: NonNegative,
        noisy: bool,
        noise_scale: Positive,
        value_scale: Positive,
        loss: Loss | None,
        target: Literal["none", "periodic", "average"],
        target_every: Count,
        tau: PositiveFraction,
        epsilon: Schedule,
        learning_starts: Natural,
        train_every: Count,
        updates: Annotated[int, Field(ge=1, le=1_000_000)],
        overlap: bool,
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
    ) -> None:
        task, seeds = setup.task, setup.seeds
        if double and target == "none":
            raise UsageError(
                "algo.double=true needs a second network to evaluate the action, but algo.target=none. "
                "Set algo.target=periodic or algo.target=average."
            )
        if mask_probability < 1 and heads == 1:
            raise UsageError("algo.mask_probability splits the data among heads, but algo.heads=1. Raise that.")
        if overlap and setup.trains and (target != "periodic" or setup.replay.target is NoReplay):
            raise UsageError(
                f"algo.overlap=true prepares batches ahead, which has no meaning with algo.target={target} and "
                f"replay={setup.replay.name}. It needs algo.target=periodic and a replay; or set algo.overlap=false."
            )
        self.gamma, self.stride, self._actions = gamma, task.num_envs, task.actions
        self._learning_starts, self._train_every, self._updates = learning_starts, train_every, updates
        self._sync_every = target_every if target == "periodic" else None
        self._epsilon, self._lr, self._lr_schedule = epsilon, lr, lr_schedule
        self._seeds, self._heads, self._overlap = len(seeds), heads, overlap
        self.torch_users = 2 if overlap and setup.threads > 1 else 1

        returns = make_value_head(distribution, loss, atoms, v_min, v_max, kappa)
        form: Dueling | None = "mean" if dueling is True else dueling or None
        gpu = setup.device if setup.compiles and setup.device.type == "cuda" else None
        self.replay: Replay = setup.replay(
            spec=ReplaySpec(task, seeds, batch_size, n_step, gamma, heads, mask_probability, gpu)
        )
        self.update = QUpdate(
            setup,
            QDesign(heads, returns.atoms, form, value_scale, noise_scale if noisy else None, prior_scale),
            returns,
            has_target=target != "none",
            tau=tau if target == "average" else None,
            double=double,
            prioritized=self.replay.prioritized,
            margin=margin,
            batch_size=batch_size,
            adam_eps=adam_eps,
            max_grad_norm=max_grad_norm,
        )
        self.network = self.update.network
        self.policy = QPolicy(self.network, returns, average_steps)
        self.collector = Collector(task, seeds, setup.rewards, gamma, setup.threads // self.torch_users)
        self._exact = exact_for_network(task, setup.rewards, gamma) if setup.trains else None
        self._expert = None
        if dataset and setup.trains:
            self._expert = Demonstrations(load_dataset(dataset, task), self.replay.spec, setup.rewards)
        self._pretrain_updates, self._pretrained = pretrain_updates if dataset else 0, 0
        self._expert_every, self._head_start = expert_every, head_start if dataset else 0

        self._exploration = Streams(seeds, "exploration")
        self._acting_head = np.zeros(len(seeds) * task.num_envs, np.int64)
        # While neither the target network nor the priorities move, several batches are priced in one pass.
        is_still = target == "periodic" and not (self.replay.prioritized or noisy or overlap)
        self._updates_at_once = max(_SAMPLES_AT_ONCE // batch_size, 1) if is_still else 1
        self._worker = BackgroundWorker(threaded=self.torch_users > 1)
        self._has_warned_of_support = False
        self._run_heads = TracedFunction(self._best_by_head, self.network)

    @property
    def _schedule_step(self) -> int:
        return self._head_start + self.steps

    def __exit__(self, *exception: object) -> None:
        self._worker.close()
        super().__exit__()

    def iterate(self, until: int) -> None:
        self.update.learner.set_lr(self._lr * self._lr_schedule(self._schedule_step))
        if self._pretrained < self._pretrain_updates:
            self._pretrain()
            return
        if self._overlap:
            self._iterate_overlapped()
        else:
            self.replay.add(self.collector.step(self._explore()))
            for due, syncs in self._rounds():
                for start in range(0, len(due), self._updates_at_once):
                    batch = self.replay.sample(due[start : start + self._updates_at_once])
                    errors = self.update.learn(batch, self.update.price(batch))
                    if self.replay.prioritized:
                        self.replay.reprioritize(self.replay.sampled, errors.numpy(force=True).mean(axis=-1))
                self._end_round(due, syncs)
        self.steps += self.stride
        self.policy.follow(self.stride, self.steps)

    def _iterate_overlapped(self) -> None:
        """The helper samples and prices the batches and then steps the environments, while this thread learns.

        Replay changes only once both are done, so that timing decides nothing.
        """
        stepping, refreshed = None, []
        for due, syncs in self._rounds():
            preparing = [self._worker.start(self._prepare, step) for step in due if len(self.replay)]
            stepping = stepping or self._worker.start(self.collector.step, self._explore())
            for prepared in preparing:
                slots, batch, prices = prepared.result()
                errors = self.update.learn(batch, prices)
                if self.replay.prioritized:
                    refreshed.append((slots, errors.numpy(force=True).mean(axis=-1)))
            self._end_round(due, syncs)
        assert stepping
        step = stepping.result()
        for slots, priorities in refreshed:
            self.replay.reprioritize(slots, priorities)
        self.replay.add(step)

    def _prepare(self, step: int) -> tuple[Array, Batch, Tensor]:
        batch = self.replay.sample([step])
        return self.replay.sampled, batch, self.update.price(batch).clone()

    def _rounds(self) -> Iterator[tuple[list[int], bool]]:
        """The steps at which this iteration's updates are due, in runs, and whether a sync follows each run.

        Walking the steps one by one keeps every period exact, however many environments there are.
        """
        due: list[int] = []
        for step in range(self.steps + 1, self.steps + self.stride + 1):
            if step % self._train_every == 0 and step > self._learning_starts:
                due += [step] * self._updates
            if self._sync_every and step % self._sync_every == 0:
                yield due, True
                due = []
        yield due, False

    def _end_round(self, due: list[int], syncs: bool) -> None:
        if self._expert and self._expert_every:
            for step in due:
                if step // self._train_every % self._expert_every == 0:
                    self._learn_from_expert()
        if syncs:
            self.update.sync()

    def _pretrain(self) -> None:
        """The target is synced after as many updates as it will be later."""
        self._learn_from_expert()
        self._pretrained += 1
        if self._sync_every and self._pretrained % max(self._sync_every * self._updates // self._train_every, 1) == 0:
            self.update.sync()

    def _learn_from_expert(self) -> None:
        assert self._expert
        batch = self._expert.sample()
        self.update.learn(batch, self.update.price(batch), from_expert=True)

    def _explore(self) -> Array:
        collector = self.collector
        self.update.noise.draw()
        best = self._run_heads(*split_by_seed(self._seeds, collector.observation, collector.action_mask)).numpy(
            force=True
        )
        if self._heads == 1:
            best = best.flatten()
        else:
            drawn = self._exploration.integers(self.stride, below=self._heads).ravel()
            np.copyto(self._acting_head, drawn, where=collector.first)
            best = best.reshape(-1, self._heads)[np.arange(len(drawn)), self._acting_head]
        uniform = self._exploration.uniform(self.stride).ravel()
        return epsilon_greedy(best, self._epsilon(self._schedule_step), uniform, self._actions, collector.action_mask)

    def _best_by_head(self, observation: Tensor, action_mask: Tensor | None) -> Tensor:
        q = self.update.returns.mean(self.network(observation))
        return greedy(q, None if action_mask is None else action_mask[..., None, :])[0]

    def act(self, observation: Array, action_mask: Array | None) -> tuple[Array, Array]:
        return self.policy.act(*split_by_seed(self._seeds, observation, action_mask))

    def policies(self) -> dict[str, Tensor]:
        return self.policy.network.by_name()

    def actor(self, seed_index: int) -> GreedyActor:
        return self.policy.actor(seed_index)

    def assess(self) -> dict[str, Array]:
        if self._exact is None:
            return {}
        return self._exact.errors(self.policy.values(np.tile(self._exact.observations, (self._seeds, 1, 1))))

    def report(self) -> Metrics:
        self._check_support()
        step = self._schedule_step
        scheduled = {"train/epsilon": self._epsilon(step), "train/lr": self._lr * self._lr_schedule(step)}
        return self.collector.report() | self.update.report() | scheduled

    def _check_support(self) -> None:
        returns = self.update.returns
        if isinstance(returns, CategoricalHead) and returns.cut_share() > 0.1 and not self._has_warned_of_support:
            self._has_warned_of_support = True
            log.warning(
                f"Over a tenth of the targets' mass lies outside algo.v_min={returns.low:g} to "
                f"algo.v_max={returns.high:g}, and is moved to the ends. Widen that range, or lower reward.scale."
            )

    def faults(self) -> dict[int, str]:
        return diverged(self.update.summed_losses()) | self.collector.faults

    def nbytes(self, steps: int | None = None) -> int:
        return self.replay.nbytes(steps) + 5 * self.network.weights.nbytes

    def update_cost(self) -> int:
        return self.network.weights.numel() * self.replay.spec.batch_size
