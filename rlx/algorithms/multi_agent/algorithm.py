"""Actor-critics and PPO for several agents. Each critic learns from its own agent's reward."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, Literal, cast

import numpy as np
from gymnasium import spaces
from torch import Tensor, nn

from rlx.algorithms.base import ActsForAgents, Setup, split_by_seed
from rlx.algorithms.deep import Actor
from rlx.algorithms.multi_agent.agent_group import AgentGroup, Architecture
from rlx.algorithms.policy_gradient.advantages import AdvantageEstimator
from rlx.algorithms.policy_gradient.batches import Batch, Batching
from rlx.algorithms.policy_gradient.model import Model, Objective
from rlx.algorithms.policy_gradient.network import policy_choice
from rlx.backend import Adam
from rlx.backend.stacked_module import StackedModule
from rlx.backend.update import Update
from rlx.core.errors import UsageError
from rlx.core.machine import refuse_beyond_memory
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams
from rlx.core.types import Array, Count, Fraction, Metrics, NonNegative, Positive
from rlx.core.worker import BackgroundWorker
from rlx.envs.collector import Collector
from rlx.envs.team import TeamTask
from rlx.envs.views import ObservationScope, View
from rlx.replay.rollout import Columns, Rollout, by_seed


class MultiAgent(ActsForAgents):
    """conf/family/multi_agent.yaml explains each setting. A step is one of the environment, for all its agents."""

    saved = ("backend", "groups", "collector", "_streams", "_rollout", "_decisions", "_advantages", "_state")
    collector: Collector
    predicts_values = False

    def __init__(
        self,
        setup: Setup,
        *,
        actor_sees: Literal["own", "all"],
        critic_sees: ObservationScope,
        critic: Literal["state", "per_action"],
        share_parameters: bool,
        gamma: Fraction,
        gae_lambda: Fraction,
        clip: Positive | None,
        entropy_bonus: NonNegative,
        normalise_observations: bool,
        normalise_returns: bool,
        normalise_advantages: bool,
        train_every: Count,
        epochs: Count,
        batch_size: Count | None,
        lr: Positive,
        critic_lr: Positive,
        lr_schedule: Schedule,
        adam_eps: Positive,
        max_grad_norm: Positive | None,
        sequence_length: Count = 64,
    ) -> None:
        self._team = team = cast(TeamTask, setup.task)
        setup.refuse_replay("learns from its current policies alone")
        self._has_q = critic == "per_action"
        if self._has_q and any(isinstance(agent.action_space, spaces.Box) for agent in team.layout.agents):
            raise UsageError(
                f"algo={setup.name} has a Q-value for each action, and {team.name} has continuous ones. "
                "Use algo=ippo or algo=mappo."
            )
        plan = Architecture(
            actor_sees,
            critic_sees,
            critic,
            normalise_observations,
            normalise_returns,
            Objective(entropy_bonus, clip=clip),
            Adam(lr, lr_schedule, adam_eps, max_grad_norm),
            Adam(critic_lr, lr_schedule, adam_eps, max_grad_norm),
        )
        self.backend = setup.backend(self)
        self.groups = [
            AgentGroup(setup, self.backend, members, plan, gamma) for members in team.groups(share_parameters)
        ]
        self.gamma, self.stride, self._seeds = gamma, team.num_envs, len(setup.seeds)
        self._train_every, self._batching = (
            max(train_every, team.num_envs),
            Batching(epochs, batch_size, sequence_length),
        )
        *self._state_starts, self.state_size = accumulate((group.state_size for group in self.groups), initial=0)
        self._state = np.zeros((self._seeds, self.stride, self.state_size), np.float32)
        # The other cores step environments, so torch keeps to one.
        self.torch_users = setup.threads if team.steps_in_processes else 1
        refuse_beyond_memory(self.nbytes(), "A rollout", "algo.train_every")
        actor, target = ("q", "sampled") if self._has_q else ("advantage", "gae")
        self._advantages = AdvantageEstimator(
            self._seeds, actor, critic, target, gamma, 1, gae_lambda, 0, normalise_advantages
        )
        self.collector = Collector(team, setup.seeds, setup.rewards, gamma, setup.threads)
        self._streams = Streams(setup.seeds, "exploration")
        self._rollout, self._decisions = Rollout(), [Rollout() for _ in self.groups]

    def __enter__(self) -> None:
        super().__enter__()
        # The environments' cores are idle during an update, so one fits the critic. A user's dropout could not
        # share its random stream between threads.
        self._worker = BackgroundWorker(threaded=self.torch_users > 1 and not self.backend.runtime.is_users)

    def __exit__(self, *exception: object) -> None:
        self._worker.close()
        super().__exit__(*exception)

    def iterate(self, until: int) -> None:
        collector, layout = self.collector, self._team.layout
        rows, action_mask = split_by_seed(self._seeds, collector.observation, collector.action_mask)
        first = collector.first.reshape(self._seeds, -1)
        self._state[first] = 0
        joint, decisions = self._decide(rows, action_mask, self._streams, self._state, trains=True)
        step = collector.step(joint.reshape(-1, layout.action_size))
        self.steps += self.stride

        next_rows, next_action_mask, reward, terminal, ended = split_by_seed(
            self._seeds, step.next_observation, step.next_action_mask, step.reward, step.terminal, step.ended
        )
        present = rows[..., layout.acting] > 0
        row = {"rows": self._with_actions(rows, joint), "next_rows": next_rows, "present": present}
        row |= {"reward": reward * present, "terminal": terminal | ~present}
        row["ended"] = ended[..., None] | (next_rows[..., layout.acting] == 0)
        if self.state_size:
            row["first"] = first
        if action_mask is not None:
            row |= {"action_mask": action_mask, "next_action_mask": next_action_mask}
        self._rollout.rows.append(row)
        for kept, decided in zip(self._decisions, decisions, strict=True):
            kept.rows.append({name: decided[name] for name in ("action", "log_prob", "state") if name in decided})
        if self.steps // self._train_every > (self.steps - self.stride) // self._train_every:
            self._learn(self._rollout.take())

    def _decide(
        self,
        rows: Array,
        action_mask: Array | None,
        streams: Streams | None,
        state: Array | None = None,
        *,
        trains: bool = False,
    ) -> tuple[Array, list[Columns]]:
        """The joint action, and each group's part in it. With no `streams` to draw from, it is the likeliest."""
        joint, decisions = np.zeros((*rows.shape[:2], self._team.layout.action_size), np.float32), []
        state = np.zeros((*rows.shape[:2], self.state_size), np.float32) if state is None else state
        for group, start in zip(self.groups, self._state_starts, strict=True):
            own_state = state[..., start : start + group.state_size]
            decisions.append(group.decide(rows, action_mask, streams, own_state, trains=trains))
            group.write_actions(decisions[-1]["taken"], joint)
        return joint, decisions

    def _with_actions(self, rows: Array, joint: Array) -> Array:
        """What critics choose their inputs from. An agent that is gone has no action."""
        layout = self._team.layout
        sizes = [agent.done.stop - agent.done.start for agent in layout.agents]
        actions = np.where(rows[..., layout.alive].repeat(sizes, axis=-1), joint, -1)
        numbers = np.broadcast_to(np.arange(len(sizes)), (*rows.shape[:-1], len(sizes)))
        return np.concatenate([rows, actions, numbers], axis=-1, dtype=np.float32)

    def _learn(self, table: Columns) -> None:
        next_rows = table["next_rows"]
        joint = np.zeros((*next_rows.shape[:3], self._team.layout.action_size), np.float32)
        if self._has_q:
            # SARSA's next actions are drawn for the target alone, as they must be after a time limit.
            action_mask = by_seed(table["next_action_mask"]) if "next_action_mask" in table else None
            drawn, _ = self._decide(by_seed(next_rows), action_mask, self._streams, trains=True)
            joint = drawn.reshape(self._seeds, len(next_rows), self.stride, -1).swapaxes(0, 1)
        table["next_rows"] = self._with_actions(next_rows, joint)
        for group, decided in zip(self.groups, self._decisions, strict=True):
            examples = group.examples(table, decided.take(), self._advantages)
            actors, critics = ((rows, self._batching(rows, group.copies, self._streams)) for rows in examples)
            fitting = self._worker.start(_fit, group.critic, group.critic_update, *critics)
            _fit(group.actor, group.actor_update, *actors)
            fitting.result()

    def act(
        self, observation: Array, action_mask: Array | None, streams: Streams | None = None, state: Array | None = None
    ) -> tuple[Array, Array]:
        assert (state is not None) == bool(self.state_size)
        rows, masks, state = split_by_seed(self._seeds, observation, action_mask, state)
        joint, _ = self._decide(rows, masks, streams, state)
        return joint.reshape(len(observation), -1), np.zeros(len(observation))

    def state_columns(self, number: int) -> slice:
        index, group = next((index, group) for index, group in enumerate(self.groups) if number in group.members)
        start = self._state_starts[index] + group.members.index(number) * group.actor.state_size
        return slice(start, start + group.actor.state_size)

    def agent(self, number: int, seed_index: int) -> tuple[View, nn.Module]:
        group = next(group for group in self.groups if number in group.members)
        networks = {"actor_critic": group.actor.stack.modules[seed_index]}
        return group.views[group.members.index(number)], Actor(networks, policy_choice, nn.Identity(), 0)

    def actor(self, seed_index: int) -> nn.Module:
        """Each agent's, in their order."""
        names = self._team.agent_names
        return nn.ModuleList(self.agent(number, seed_index)[1] for number in range(len(names)))

    def policy_networks(self) -> dict[str, StackedModule]:
        return {group.agents[0].name: group.actor.stack for group in self.groups}

    def policies(self) -> dict[str, Tensor]:
        actors = self.policy_networks()
        return {f"{agent}.{name}": x for agent, actor in actors.items() for name, x in actor.by_name().items()}

    def _probabilities(self, row: Array) -> list[Array]:
        _, decisions = self._decide(np.tile(row, (self._seeds, 1, 1)), None, None)
        found = {
            number: np.exp(decided["log_p"][:, place].astype(float))
            for group, decided in zip(self.groups, decisions, strict=True)
            for place, number in enumerate(group.members)
        }
        return [found[number] for number in sorted(found)]

    def report(self) -> Metrics:
        """Losses are summed over the networks, and the rest is the mean over the actors."""
        reports = [update.report() for update in self.backend.updates]
        means: dict[str, Any] = {
            f"train/{key}": np.mean([one[key] for one in reports[::2]], axis=0) for key in reports[0]
        }
        means["train/loss"] = np.sum([one["loss"] for one in reports], axis=0)
        group = self.groups[0]
        means |= {"train/lr": group.actor_update.scheduled_lr, "train/critic_lr": group.critic_update.scheduled_lr}
        return (
            self.collector.report()
            | means
            | self._advantages.report()
            | self._team.measure_policies(self._probabilities)
        )

    def faults(self) -> dict[int, str]:
        return ({} if self._rollout.rows else self.backend.faults()) | self.collector.faults

    def nbytes(self, steps: int | None = None) -> int:
        rows = self._seeds * min(self._train_every, steps or self._train_every)
        seen = (4 + 3 * len(self._team.agent_names)) * self._team.observations.nbytes + 24 * self.state_size
        return rows * seen + self.backend.nbytes()


def _fit(model: Model, update: Update, rows: Columns, batches: Iterator[Batch]) -> None:
    for batch in batches:
        update(*batch)
    if model.scaling:
        model.scaling.add(rows["observation"])
