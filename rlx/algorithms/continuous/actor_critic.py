"""What DDPG, TD3 and SAC share: an actor that climbs critics which learn from a replay."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.continuous.networks import Critic, DeterministicActor, GaussianActor
from rlx.algorithms.off_policy import Transitions, Updates, takes_noise
from rlx.algorithms.pretraining import Pretraining
from rlx.algorithms.scaling import ObservationScaling
from rlx.backend import Adam, Loss, Networks
from rlx.backend.stacked_module import StackedModule
from rlx.backend.update import Update
from rlx.core.errors import UsageError
from rlx.core.schedules import Schedule
from rlx.core.types import Array, Count, Fraction, Natural, NonNegative, Positive, PositiveFraction
from rlx.envs.datasets import DatasetName
from rlx.envs.task import Task
from rlx.replay.buffer import Batch

_UNBOUNDED = 1e30  # Some environments write "no bound" as the largest float.
_NORMALISE_EVERY = 256  # Steps.


class ContinuousActorCritic(Pretraining):
    """conf/family/continuous.yaml explains each setting. Actions lie in [−1, 1], whatever the environment's bounds."""

    saved: ClassVar[tuple[str, ...]] = ("_scaling", "_is_trained")
    actor_type: ClassVar[type[DeterministicActor | GaussianActor]]
    critics: ClassVar[tuple[str, ...]]
    targets: ClassVar[tuple[str, ...]]  # The networks that have a NAME_target.
    targets_wait_for_actor = False  # They move after each of the actor's steps, and not after each of the critics'.

    critic_loss: Callable[..., Loss]
    actor_loss: Callable[..., Loss]

    def __init__(
        self,
        setup: Setup,
        *,
        gamma: Fraction,
        n_step: Count,
        tau: PositiveFraction,
        actor_every: Count,
        learning_starts: Natural,
        train_every: Count,
        updates: Updates,
        batch_size: Count,
        lr: Positive,
        actor_lr: Positive,
        lr_schedule: Schedule,
        adam_eps: Positive,
        max_grad_norm: Positive | None,
        normalise_observations: bool,
        value_scale: Positive,
        average_steps: Natural,
        dataset: DatasetName | None,
        pretrain_updates: Natural,
        expert_every: Natural,
        imitation_weight: NonNegative,
    ) -> None:
        super().__init__(
            setup,
            gamma=gamma,
            n_step=n_step,
            batch_size=batch_size,
            learning_starts=learning_starts,
            train_every=train_every,
            updates=updates,
        )
        backend, normalise = self.backend, normalise_observations
        actor = backend.add_network("actor", lambda: self.actor_type(setup, self.action_size, normalise))
        setup.refuse_large_batch(actor, batch_size)
        for name in self.critics:
            backend.add_network(name, lambda: Critic(setup, self.action_size, normalise, value_scale))
        for name in self.targets:
            backend.add_target(
                f"{name}_target", of=name, tau=tau, after="actor" if self.targets_wait_for_actor else name
            )
        self._policy = self._add_average("actor", average_steps)
        self._scaling = None
        if actor.modules[0].normaliser:
            self._scaling = ObservationScaling(*backend.stacks.values(), encoder="network.features.encoder")

        adam = partial(Adam, schedule=lr_schedule, eps=adam_eps, max_grad_norm=max_grad_norm)
        for_actor: dict[str, Any] = {
            "trains": self._add_actor_parts(),
            "optimiser": adam(actor_lr),
            "every": actor_every,
        }
        self._critic_update = self.add_update(self.critic_loss, trains=self.critics, optimiser=adam(lr))
        self.add_update(self.actor_loss, **for_actor)
        if (demonstrations := self._use_demonstrations(dataset, pretrain_updates, expert_every)) and self._scaling:
            self._scaling.add(np.concatenate([episode.observations[:-1] for episode in demonstrations.episodes])[None])
        self._imitation_weight, self._is_trained = imitation_weight, bool(self._pretrain_updates)
        self._imitate = backend.add_update(self._imitation_loss, **for_actor) if dataset else None

    @classmethod
    def check_task(cls, name: str, task: Task) -> None:
        super().check_task(name, task)
        form = task.action_format
        if not task.is_continuous:
            others = "algo=dqn or algo=ppo" if form.choices == form.size else "algo=ppo"
            raise UsageError(f"algo={name} needs a Box of actions, but {task.name} takes {form.space}. Use {others}.")
        if not (form.high - form.low < _UNBOUNDED).all():
            raise UsageError(
                f"algo={name} squashes each action between two bounds, but {task.name} takes {form.space}. "
                "Give the Box a finite low and high, or use algo=ppo."
            )

    def _add_actor_parts(self) -> list[str]:
        """Adds what else the actor's loss trains, and names all that it does."""
        return ["actor"]

    @abstractmethod
    def typical_action(self, networks: Networks, observation: Tensor) -> Tensor:
        """The actor's action, with no noise."""

    def _imitation_loss(self, networks: Networks, batch: Batch, noise: Tensor) -> Loss:
        """An expert never shows what other actions are worth, so the actor is held near its own (TD3+BC, 2021)."""
        transitions = Transitions.of(batch)
        own = self.actor_loss(networks, transitions, **({"noise": noise} if takes_noise(self.actor_loss) else {}))
        with torch.no_grad():
            size_of_q = networks.q1(transitions.observation, transitions.action).abs().mean()
        error = (self.typical_action(networks, transitions.observation) - transitions.action).square().mean()
        value = Loss.of(own, self.actor_loss).value.mean() + self._imitation_weight * size_of_q * error
        return Loss(value, imitation_error=error)

    def _learn_from_expert(self, batch: Batch) -> None:
        assert self._imitate
        recorded = torch.as_tensor(batch.action)
        batch = batch._replace(action=self._action_space.inverse(recorded).clamp(-1, 1).numpy())
        self._run_update(self._critic_update, batch)
        self._imitate(batch, self._standard_normal(batch.action.shape[1]))

    def _updates_on_play(self) -> list[Update]:
        return [update for update in self.backend.updates if update is not self._imitate]

    def follow_loaded_weights(self, steps: int) -> None:
        self._is_trained = True

    def _training_actions(self) -> Array:
        """An actor that starts out trained needs no random play."""
        if self.steps < self._learning_starts and not self._is_trained:
            return self._random_actions()
        return self._explored().clip(-1, 1)

    def _learn_due(self, due: list[int]) -> None:
        self._follow_observations()
        super()._learn_due(due)
        self._revisit_expert(due)

    def _follow_observations(self) -> None:
        """The statistics take in the newest observations a few hundred at a time, which costs far less than singly."""
        replay = self.replay
        period = max(min(_NORMALISE_EVERY, replay.capacity) // self.stride, 1) * self.stride
        if self._scaling and replay.added % period == 0:
            newest = np.arange(replay.added - period, replay.added) % replay.capacity
            self._scaling.add(replay.read(np.tile(newest, (len(self.setup.seeds), 1))).observation)

    def policy_networks(self) -> dict[str, StackedModule]:
        return super().policy_networks() | {"actor": self._policy}
