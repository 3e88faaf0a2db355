"""Methods that learn from their current policy's play: SARSA, REINFORCE, actor-critics, PPO and cross-entropy."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from rlx.algorithms.base import Setup, split_by_seed
from rlx.algorithms.deep import DeepAlgorithm
from rlx.algorithms.policy_gradient.advantages import AdvantageEstimator
from rlx.algorithms.policy_gradient.batches import ROWS_AT_ONCE, Batching, Experience, even_pieces
from rlx.algorithms.policy_gradient.model import Model, Objective, with_shares
from rlx.algorithms.policy_gradient.network import Critic, Design, policy_choice, value_for
from rlx.algorithms.scaling import ReturnScaling
from rlx.backend import Adam, Loss, Networks
from rlx.backend.backend import Trains
from rlx.backend.update import Update
from rlx.core.machine import refuse_beyond_memory
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams
from rlx.core.types import Array, Count, Fraction, Metrics, NonNegative, Positive
from rlx.envs.collector import Collector, Step
from rlx.envs.task import LONGEST_EPISODE
from rlx.networks.sequences import Sequences
from rlx.replay.rollout import Columns, Rollout, WholeEpisodes, by_seed
from rlx.rules.exploration import epsilon_greedy


class OnPolicy(DeepAlgorithm):
    """conf/family/on_policy.yaml explains each setting. A variant overrides `loss` or `add_updates`."""

    saved = (
        *("_model", "collector", "_streams", "_noise", "_chosen", "_state"),
        *("_rollout", "_episodes", "_advantages", "_return_scaling"),
    )
    collector: Collector
    best_action = staticmethod(policy_choice)

    def __init__(
        self,
        setup: Setup,
        *,
        actor: Literal["none", "return", "advantage", "q", "elite"],
        critic: Critic,
        target: Literal["sampled", "expected", "gae", "monte_carlo"],
        shared_torso: bool,
        gamma: Fraction,
        n_step: Count,
        gae_lambda: Fraction,
        percentile: Annotated[float, Field(ge=0, le=100)],
        clip: Positive | None,
        entropy_bonus: NonNegative,
        critic_weight: Positive,
        epsilon: Schedule,
        normalise_observations: bool,
        normalise_returns: bool,
        normalise_advantages: bool,
        train_every: Count,
        epochs: Count,
        batch_size: Count | None,
        lr: Positive,
        lr_schedule: Schedule,
        adam_eps: Positive,
        max_grad_norm: Positive | None,
        measure_variance: bool,
        sequence_length: Count = 64,
    ) -> None:
        task, seeds = setup.task, setup.seeds
        setup.refuse_replay("learns from its current policy alone")
        self._advantages = AdvantageEstimator(
            len(seeds), actor, critic, target, gamma, n_step, gae_lambda, percentile, normalise_advantages
        )
        self._advantages.check(setup.name, clip=clip, batch_size=batch_size, measure_variance=measure_variance)
        self._has_q = critic in ("per_action", "action_input")
        if self._has_q:
            self._actions = task.actions
        else:
            task.factor_actions()
        super().__init__(setup)
        self._has_policy, self.predicts_values = actor != "none", critic != "none"
        design = Design(self._has_policy, critic, shared_torso, normalise_observations, carries_state=target == "gae")
        self._model = Model(setup, self.backend, "actor_critic", design)
        self.draw_noise = self._model.actions.draw_noise if self._has_policy else None
        self.state_size = self._model.state_size
        self._objective = Objective(entropy_bonus, critic_weight, clip)
        self.add_updates(Adam(lr, lr_schedule, adam_eps, max_grad_norm))

        self.gamma, self.stride, self._seeds = gamma, task.num_envs, len(seeds)
        self._target, self._epsilon = target, epsilon
        self._train_every, self._epochs, self._batch_size = max(train_every, task.num_envs), epochs, batch_size
        self._batching = Batching(epochs, batch_size, sequence_length)
        self._state = np.zeros((len(seeds), task.num_envs, self.state_size), np.float32)  # After the last step.
        self._score = self.backend.gradient_of(with_shares(_log_prob), "actor_critic") if measure_variance else None
        refuse_beyond_memory(self.nbytes(), "A rollout", "algo.train_every")
        is_episodic = target == "monte_carlo"
        if not is_episodic:
            rows = min(batch_size or self._train_every, self._train_every)
            setup.refuse_large_batch(self._model.stack, rows, "algo.batch_size or algo.train_every")
        self.collector = Collector(
            task, seeds, setup.rewards, gamma, setup.threads, LONGEST_EPISODE if is_episodic else None
        )
        self._rollout = Rollout()
        self._episodes = WholeEpisodes(len(seeds) * task.num_envs) if is_episodic else None
        self._return_scaling = ReturnScaling(self._model.stack, task.num_envs, gamma) if normalise_returns else None
        self._streams = Streams(seeds, "exploration")
        self._noise = self._draw_noise()  # For the next decision.
        self._chosen: Columns = {}  # SARSA's next action, which an update in between must not change.
        self._sample = self.backend.trace(self._sample_policy if self._has_policy else _q_values)

    def loss(self, networks: Networks, batch: Experience) -> Loss | Tensor:
        return self._objective(networks.actor_critic, batch)

    def add_updates(self, optimiser: Adam) -> None:
        """The constructor calls this, with the config's settings."""
        self.add_update(self.loss, trains="actor_critic", optimiser=optimiser)

    def add_update(self, loss: Callable[..., Any], *, trains: Trains, optimiser: Adam, every: int = 1) -> Update:
        """`loss(networks, batch)` is descended on every `every`-th batch."""
        return self.backend.add_update(with_shares(loss), trains=trains, optimiser=optimiser, every=every)

    def iterate(self, until: int) -> None:
        end = (self.steps // self._train_every + 1) * self._train_every
        # A budget in episodes is checked after every step.
        steps = 1 if self.setup.episodes else max(-(-(min(until, end) - self.steps) // self.stride), 1)
        for step in self.collector.rollout(self._act_and_note, steps):
            self._note_outcome(step)
        if self.steps >= end:
            self._learn(self._rollout.take())

    def _act_and_note(self, observation: Array, action_mask: Array | None) -> Array:
        row = self._decide(observation, action_mask, state := self._state_now())
        if self.state_size:
            row |= {"state": state, "first": self.collector.first.reshape(state.shape[:2])}
            self._state = row.pop("next_state")
        if self._chosen:
            row, self._chosen = row | self._chosen, {}
        self._rollout.rows.append(row)
        return row.pop("env_action").reshape(-1, *row["action"].shape[2:])

    def _state_now(self) -> Array:
        """Zeros where an episode is about to start."""
        if not self.state_size:
            return self._state
        return np.where(self.collector.first.reshape(self._seeds, -1, 1), np.float32(0), self._state)

    def _note_outcome(self, step: Step) -> None:
        self._noise = self._draw_noise()
        self.steps += self.stride
        row = self._rollout.rows[-1]
        shape = row["value"].shape
        row |= {name: getattr(step, name).reshape(shape) for name in ("reward", "terminal", "ended")}
        # What follows a time limit is the episode's own last observation, not the next row's.
        is_cut = self._episodes is None and (step.ended & ~step.terminal).any()
        row["last_value"] = (
            self._decide(step.next_observation, step.next_action_mask, self._state)["next_value"]
            if is_cut
            else row["value"]
        )

    def _draw_noise(self) -> Array:
        if self._has_policy:
            return self._model.actions.draw_noise(self._streams, self.stride)
        return self._streams.uniform(self.stride)[..., None]

    def _decide(self, observation: Array, action_mask: Array | None, state: Array) -> Columns:
        """The policy's choice. `value` is the critic's for it, and `next_value` is what a target would use."""
        inputs, mask = split_by_seed(self._seeds, observation, action_mask)
        row = {"observation": inputs} if mask is None else {"observation": inputs, "action_mask": mask}
        inputs = Sequences(inputs, state) if self.state_size else inputs
        row |= self._sample(inputs, mask, self._noise) if self._has_policy else self._greedy(self._sample(inputs), mask)
        row.setdefault("env_action", row["action"])
        row.setdefault("next_value", row["value"])
        return row

    def _sample_policy(
        self, networks: Networks, observation: Tensor | Sequences, action_mask: Tensor | None, noise: Tensor
    ) -> dict[str, Tensor]:
        network = networks.actor_critic
        policy, value, state = network.with_state(observation, action_mask)
        action = policy.sample(noise)
        decided = {"action": action, "log_prob": policy.log_prob(action)}
        decided["value"] = noise.new_zeros(len(noise)) if value is None else value_for(value, action) * network.scale
        if network.actions.has_rows:
            decided["env_action"] = network.actions(action)
        elif self._target == "expected":
            decided["next_value"] = torch.linalg.vecdot(policy.log_p.exp(), value) * network.scale
        return decided if state is None else decided | {"next_state": state}

    def _greedy(self, q: Array, action_mask: Array | None) -> Columns:
        allowed, epsilon = True if action_mask is None else action_mask, self._epsilon(self.steps)
        masked = np.where(allowed, q, -np.inf)
        action = epsilon_greedy(masked.argmax(axis=-1), epsilon, self._noise[..., 0], self._actions, action_mask)
        decided = {"action": action, "value": np.take_along_axis(q, action[..., None], axis=-1)[..., 0]}
        if self._target == "expected":
            decided["next_value"] = (1 - epsilon) * masked.max(axis=-1) + epsilon * q.mean(axis=-1, where=allowed)
        return decided

    def _learn(self, table: Columns) -> None:
        if self._episodes is None:
            next_decision = self._decide(self.collector.observation, self.collector.action_mask, self._state_now())
            if self._target == "sampled":
                self._chosen = {name: next_decision[name] for name in ("action", "env_action", "value", "next_value")}
        if self._return_scaling:
            self._return_scaling.add(table["reward"], table["ended"])
        scale = self._model.scale.numpy(force=True)

        if self._episodes is None:
            next_value = np.concatenate([table["next_value"][1:], next_decision["next_value"][None]])
            rows = self._advantages.of_rollout(table, np.where(table["ended"], table["last_value"], next_value), scale)
            for batch in self._batching(rows, self.stride, self._streams):
                for update in self.backend.updates:
                    update(*batch)
        else:
            for seed_index in np.flatnonzero(~self.collector.active[:: self.stride]).tolist():
                self._episodes.drop(seed_index, self.stride)
            self._learn_from_episodes(self._advantages.of_episodes(self._episodes.finished_by(table), scale))
        if self._model.scaling:
            self._model.scaling.add(by_seed(table["observation"]))

    def _learn_from_episodes(self, batches: list[Columns]) -> None:
        if score := self._score:
            self._advantages.measure_variance(batches, lambda some: score(even_pieces(some, ROWS_AT_ONCE // 4)))
        for _ in range(self._epochs):
            for update in self.backend.updates:
                update.on_pieces(even_pieces(batches))

    def report(self) -> Metrics:
        metrics = {**super().report(), **self._advantages.report()}
        return metrics if self._has_policy else metrics | {"train/epsilon": self._epsilon(self.steps)}

    def faults(self) -> dict[int, str]:
        return self.collector.faults if self._rollout.rows else super().faults()

    def nbytes(self, steps: int | None = None) -> int:
        rows = min(self._train_every, steps or self._train_every)
        return (
            3 * self._seeds * rows * (self.setup.task.observations.nbytes + 4 * self.state_size + 40) + super().nbytes()
        )

    def update_cost(self) -> int:
        return self._weight_count() * min(self._batch_size or ROWS_AT_ONCE, self._train_every)


def _q_values(networks: Networks, observation: Tensor) -> Tensor:
    return networks.actor_critic(observation)[1] * networks.actor_critic.scale


def _log_prob(networks: Networks, batch: Experience) -> Tensor:
    policy, _ = networks.actor_critic(batch.observation, batch.action_mask)
    return policy.log_prob(batch.action)
