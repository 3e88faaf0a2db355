"""Methods that learn from their current policy's play: SARSA, REINFORCE, actor-critics, PPO and cross-entropy."""

from typing import Annotated, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from rlx.algorithms.base import Setup, split_by_seed
from rlx.algorithms.policy_gradient.advantages import AdvantageEstimator
from rlx.algorithms.policy_gradient.network import Critic, Design
from rlx.algorithms.policy_gradient.policy import Objective, PolicyAlgorithm, PolicyUpdate
from rlx.algorithms.policy_gradient.scaling import ReturnScaling
from rlx.backend.traced_function import TracedFunction
from rlx.core.machine import refuse_beyond_memory
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams
from rlx.core.types import Array, Count, Fraction, Metrics, NonNegative, Positive
from rlx.envs.collector import Collector
from rlx.envs.task import LONGEST_EPISODE
from rlx.replay.rollout import Columns, Rollout, WholeEpisodes, by_seed
from rlx.rules.exploration import epsilon_greedy
from rlx.rules.q_learning import value_of


class OnPolicy(PolicyAlgorithm):
    """conf/family/on_policy.yaml explains each setting."""

    saved = (
        "steps",
        "update",
        "collector",
        "_streams",
        "_noise",
        "_chosen",
        "_rollout",
        "_episodes",
        "_advantages",
        "_return_scaling",
    )
    collector: Collector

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
    ) -> None:
        task, seeds = setup.task, setup.seeds
        setup.refuse_replay("learns from its current policy alone")
        self._advantages = AdvantageEstimator(
            len(seeds), actor, critic, target, gamma, n_step, gae_lambda, percentile, normalise_advantages
        )
        self._advantages.check(setup.name, clip=clip, batch_size=batch_size, measure_variance=measure_variance)
        self._has_q = critic in ("per_action", "action_input")
        if self._has_q or not task.is_continuous:
            self._actions = task.actions
        design = Design(actor != "none", critic, shared_torso, normalise_observations)
        super().__init__(
            setup, PolicyUpdate(setup, design, Objective(entropy_bonus, critic_weight, clip), adam_eps, max_grad_norm)
        )

        self.gamma, self.stride, self._task = gamma, task.num_envs, task
        self._target, self._epsilon, self._lr, self._lr_schedule = target, epsilon, lr, lr_schedule
        self._train_every, self._epochs, self._batch_size = max(train_every, task.num_envs), epochs, batch_size
        self._measures_variance = measure_variance
        refuse_beyond_memory(self.nbytes(), "A rollout", "algo.train_every")
        is_episodic = target == "monte_carlo"
        if not is_episodic:
            rows = min(batch_size or self._train_every, self._train_every)
            setup.refuse_large_batch(self.network, rows, "algo.batch_size or algo.train_every")
        self.collector = Collector(
            task, seeds, setup.rewards, gamma, setup.threads, LONGEST_EPISODE if is_episodic else None
        )
        self._rollout = Rollout()
        self._episodes = WholeEpisodes(len(seeds) * task.num_envs) if is_episodic else None
        self._return_scaling = ReturnScaling(self.network, task.num_envs, gamma) if normalise_returns else None
        self._streams = Streams(seeds, "exploration")
        self._noise = self._draw_noise()  # For the next decision.
        self._chosen: Columns = {}  # SARSA's next action, which an update in between must not change.
        self._run_decide = TracedFunction(self._decide_on_device, self.network)

    def iterate(self, until: int) -> None:
        collector, rows = self.collector, self._rollout.rows
        row = self._decide(collector.observation, collector.action_mask)
        if self._chosen:
            row, self._chosen = row | self._chosen, {}
        step = collector.step(row.pop("env_action").reshape(-1, *row["action"].shape[2:]))
        self._noise = self._draw_noise()
        self.steps += self.stride

        shape = row["value"].shape
        row |= {name: getattr(step, name).reshape(shape) for name in ("reward", "terminal", "ended")}
        # What follows a time limit is the episode's own last observation, not the next row's.
        is_cut = self._episodes is None and (step.ended & ~step.terminal).any()
        row["last_value"] = (
            self._decide(step.next_observation, step.next_action_mask)["next_value"] if is_cut else row["value"]
        )
        rows.append(row)
        if self.steps // self._train_every > (self.steps - self.stride) // self._train_every:
            self._learn(self._rollout.take())

    def _draw_noise(self) -> Array:
        if self.update.design.has_policy:
            return self.update.draw_noise(self._streams, self.stride)
        return self._streams.uniform(self.stride)[..., None]

    def _decide(self, observation: Array, action_mask: Array | None) -> Columns:
        """The policy's choice. `value` is the critic's for it, and `next_value` is what a target would use."""
        inputs, mask = split_by_seed(self._seeds, observation, action_mask)
        row = {"observation": inputs} if mask is None else {"observation": inputs, "action_mask": mask}
        if self.update.design.has_policy:
            decided = self._run_decide(inputs, mask, self._noise)
            row |= {name: tensor.numpy(force=True).copy() for name, tensor in decided.items()}
        else:
            row |= self._epsilon_greedy(self._run_decide(inputs, mask, None)["q"].numpy(force=True), mask)
        row.setdefault("env_action", row["action"])
        row.setdefault("next_value", row["value"])
        return row

    def _decide_on_device(
        self, observation: Tensor, action_mask: Tensor | None, noise: Tensor | None
    ) -> dict[str, Tensor]:
        template = self.update.template
        policy, critic = template.split(self.network(observation))
        if noise is None:
            return {"q": critic * self.update.scale[..., None]}
        decided = self.update.decide_on_device(policy, action_mask, noise)
        value = value_of(critic, decided["action"]) if self._has_q else critic.sum(-1)
        decided["value"], taken, log_p = value * self.update.scale, decided.pop("taken"), decided.pop("log_p", None)
        if log_p is None:
            decided["env_action"] = taken
        elif self._target == "expected":
            decided["next_value"] = torch.linalg.vecdot(log_p.exp(), critic) * self.update.scale
        return decided

    def _epsilon_greedy(self, q: Array, action_mask: Array | None) -> Columns:
        allowed, epsilon = True if action_mask is None else action_mask, self._epsilon(self.steps)
        masked = np.where(allowed, q, -np.inf)
        action = epsilon_greedy(masked.argmax(axis=-1), epsilon, self._noise[..., 0], self._actions, action_mask)
        decided = {"action": action, "value": np.take_along_axis(q, action[..., None], axis=-1)[..., 0]}
        if self._target == "expected":
            decided["next_value"] = (1 - epsilon) * masked.max(axis=-1) + epsilon * q.mean(axis=-1, where=allowed)
        return decided

    def _learn(self, table: Columns) -> None:
        update = self.update
        update.learner.set_lr(self._lr * self._lr_schedule(self.steps))
        if self._episodes is None:
            next_decision = self._decide(self.collector.observation, self.collector.action_mask)
            if self._target == "sampled":
                self._chosen = {name: next_decision[name] for name in ("action", "env_action", "value", "next_value")}
        if self._return_scaling:
            self._return_scaling.add(table["reward"], table["ended"])
        scale = update.scale.numpy(force=True)

        if self._episodes is None:
            next_value = np.concatenate([table["next_value"][1:], next_decision["next_value"][None]])
            rows = self._advantages.of_rollout(table, np.where(table["ended"], table["last_value"], next_value), scale)
            update.step_in_batches(rows, self._epochs, self._batch_size, self._streams)
        else:
            for seed_index in np.flatnonzero(~self.collector.active[:: self.stride]).tolist():
                self._episodes.drop(seed_index, self.stride)
            batches = self._advantages.of_episodes(self._episodes.finished_by(table), scale)
            if self._measures_variance:
                self._advantages.measure_variance(batches, update.policy_gradient)
            for _ in range(self._epochs):
                update.step_on_uneven(batches)
        if update.scaling:
            update.scaling.add(by_seed(table["observation"]))

    def report(self) -> Metrics:
        metrics = {
            **super().report(),
            **self._advantages.report(),
            "train/lr": self._lr * self._lr_schedule(self.steps),
        }
        if not self.update.design.has_policy:
            metrics["train/epsilon"] = self._epsilon(self.steps)
        return metrics

    def faults(self) -> dict[int, str]:
        return self.collector.faults if self._rollout.rows else super().faults()

    def nbytes(self, steps: int | None = None) -> int:
        rows = min(self._train_every, steps or self._train_every)
        return 3 * self._seeds * rows * (self._task.observations.nbytes + 40) + super().nbytes()

    def update_cost(self) -> int:
        return self.network.weights.numel() * min(self._batch_size or 512, self._train_every)
