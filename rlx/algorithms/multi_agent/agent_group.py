"""Agents that have one actor and one critic between them. Without parameter sharing, each is alone in its group."""

from dataclasses import dataclass, replace
from typing import Any, Literal, cast

import numpy as np
from torch import Tensor

from rlx.algorithms.base import Setup
from rlx.algorithms.policy_gradient.advantages import AdvantageEstimator
from rlx.algorithms.policy_gradient.batches import Experience
from rlx.algorithms.policy_gradient.model import Model, Objective, with_shares
from rlx.algorithms.policy_gradient.network import Design
from rlx.algorithms.scaling import ReturnScaling
from rlx.backend import Adam, Backend, Loss, Networks
from rlx.backend.update import Update
from rlx.core.state import Stateful
from rlx.core.streams import Streams
from rlx.core.types import Array
from rlx.envs.team import TeamTask
from rlx.envs.views import ObservationScope, View
from rlx.networks.sequences import Sequences
from rlx.replay.rollout import Columns, by_seed

_BY_AGENT = ("reward", "terminal", "ended", "present")
_CRITICS = ("rows", "next_rows")


@dataclass(frozen=True)
class Architecture:
    actor_sees: ObservationScope
    critic_sees: ObservationScope
    critic: Literal["state", "per_action"]
    normalise_observations: bool
    normalise_returns: bool
    objective: Objective
    actor_optimiser: Adam
    critic_optimiser: Adam


class AgentGroup(Stateful):
    """The team's arrays are shaped [..., seeds, copies, width]. Its own put the members' copies end to end."""

    saved = ("actor", "critic", "_return_scaling", "_critic_state")

    def __init__(self, setup: Setup, backend: Backend, members: list[int], plan: Architecture, gamma: float) -> None:
        team = cast(TeamTask, setup.task)
        self.members, self._layout, self._has_q = members, team.layout, plan.critic == "per_action"
        self.agents = [team.layout.agents[number] for number in members]
        self.views = [View(team, members, number, plan.actor_sees, "actor") for number in members]
        role: Literal["q", "value"] = "q" if self._has_q else "value"
        self._critic_views = [View(team, members, number, plan.critic_sees, role) for number in members]

        def add(name: str, view: View, design: Design, optimiser: Adam) -> tuple[Model, Update]:
            def loss(networks: Networks, batch: Experience) -> Loss:
                return plan.objective(getattr(networks, name), batch)

            model = Model(replace(setup, task=view), backend, name, design)
            return model, backend.add_update(with_shares(loss), trains=name, optimiser=optimiser)

        normalises, number, carries_state = plan.normalise_observations, members[0], not self._has_q
        self.actor, self.actor_update = add(
            f"actor_{number}",
            self.views[0],
            Design(True, "none", False, normalises, carries_state),
            plan.actor_optimiser,
        )
        self.critic, self.critic_update = add(
            f"critic_{number}",
            self._critic_views[0],
            Design(False, plan.critic, False, normalises, carries_state),
            plan.critic_optimiser,
        )
        copies = team.num_envs * len(members)
        self._return_scaling = ReturnScaling(self.critic.stack, copies, gamma) if plan.normalise_returns else None
        self.copies, self.state_size = copies, len(members) * self.actor.state_size
        self._critic_state = np.zeros((len(setup.seeds), copies, self.critic.state_size), np.float32)
        actor = {"actor": self.actor.stack}
        self._sample = {trains: backend.trace(_sample, stacks=actor, trains=trains) for trains in (True, False)}
        self._values = backend.trace(_values, stacks={"critic": self.critic.stack})

    def decide(
        self, rows: Array, action_mask: Array | None, streams: Streams | None, state: Array, *, trains: bool
    ) -> Columns:
        """With no `streams` to draw from, each action is the likeliest. `state` is moved on in place."""
        seen: Any = self._seen(self.views, rows)
        shape = (*seen.shape[:2], self.actor.actions.size)
        noise = self.actor.actions.draw_noise(streams, shape[1]) if streams else np.zeros(shape, np.float32)
        if not self.state_size:
            return self._sample[trains](seen, self._action_mask(action_mask), noise)
        each = np.split(state, len(self.members), axis=-1)
        before = np.concatenate(each, axis=1)
        decided = self._sample[trains](Sequences(seen, before), self._action_mask(action_mask), noise)
        after = np.split(decided.pop("next_state"), len(self.members), axis=1)
        for member, own, own_after in zip(self.members, each, after, strict=True):
            # An agent's episode starts when it first acts.
            own[:] = np.where(rows[..., self._layout.acting][..., [member]] > 0, own_after, 0)
        return decided | {"state": before}

    def write_actions(self, taken: Array, joint: Array) -> None:
        for agent, own in zip(self.agents, np.split(taken, len(self.agents), axis=1), strict=True):
            joint[..., agent.done] = own.reshape(*joint.shape[:2], -1)

    def values(self, rows: Array) -> Array:
        """The critic's predictions for rows, [seeds, any, width], that end in the actions and the agents' numbers."""
        outputs, _ = self._values(self._seen(self._critic_views, rows))
        if not self._has_q:
            return outputs
        done = rows[..., len(self._layout.blank) :]
        chosen = np.concatenate([done[..., agent.done] for agent in self.agents], axis=1).astype(np.int64)
        return np.take_along_axis(outputs, chosen, axis=2)[..., 0]

    def examples(self, table: Columns, decided: Columns, estimator: AdvantageEstimator) -> tuple[Columns, Columns]:
        """The actor's rows and the critic's, from the team's `table` and its own `decided`, both by time."""
        own = {name: np.concatenate([table[name][..., m] for m in self.members], axis=2) for name in _BY_AGENT}
        if self._return_scaling:
            self._return_scaling.add(own["reward"], own["ended"])
        critics: Columns = {}
        if self.state_size:
            own["first"] = np.tile(table["first"], len(self.members))
            own["first"][1:] |= ~own["present"][:-1]
            value, next_value, states = self._values_in_turn(table, own)
            critics["state"] = by_seed(states)
        else:
            value, next_value = (self._by_time(self.values(by_seed(table[key])), len(table[key])) for key in _CRITICS)
        rows = estimator.of_rollout(decided | own | {"value": value}, next_value, self.critic.scale.numpy(force=True))
        actors = rows | {"observation": by_seed(self._seen(self.views, table["rows"], axis=2))}
        if (action_mask := self._action_mask(table.get("action_mask"))) is not None:
            actors["action_mask"] = by_seed(action_mask)
        critics["observation"] = by_seed(self._seen(self._critic_views, table["rows"], axis=2))
        return actors, rows | critics

    def _values_in_turn(self, table: Columns, own: Columns) -> tuple[Array, ...]:
        """For a critic with memory: each step's value, that of what it led to, and the state before it."""
        steps = []
        seen, next_seen = (self._seen(self._critic_views, table[name], axis=2) for name in _CRITICS)
        for time, (first, present) in enumerate(zip(own["first"], own["present"], strict=True)):
            before = np.where(first[..., None], np.float32(0), self._critic_state)
            value, after = self._values(Sequences(seen[time], before))
            self._critic_state = np.where(present[..., None], after, np.float32(0))
            steps.append((value, self._values(Sequences(next_seen[time], self._critic_state))[0], before))
        return tuple(map(np.array, zip(*steps, strict=True)))

    def _by_time(self, values: Array, times: int) -> Array:
        """From [seeds, members × time × copies] to [time, seeds, members × copies]."""
        split = values.reshape(len(values), len(self.members), times, -1)
        return split.transpose(2, 0, 1, 3).reshape(times, len(values), -1)

    def _seen(self, views: list[View], rows: Array, axis: int = 1) -> Array:
        return np.concatenate([view.of(rows) for view in views], axis=axis)

    def _action_mask(self, action_mask: Array | None) -> Array | None:
        if action_mask is None or not self.views[0].has_action_masks:
            return None
        return np.concatenate([action_mask[..., agent.choices] for agent in self.agents], axis=-2)


def _sample(
    networks: Networks, observation: Tensor | Sequences, action_mask: Tensor | None, noise: Tensor
) -> dict[str, Tensor]:
    """`taken` is the action as the environment takes it. Discrete actions also give every `log_p`."""
    policy, _, state = networks.actor.with_state(observation, action_mask)
    action = policy.sample(noise)
    decided = {"action": action, "log_prob": policy.log_prob(action), "taken": networks.actor.actions(action)}
    decided |= {} if state is None else {"next_state": state}
    return decided if networks.actor.actions.is_continuous else decided | {"log_p": policy.log_p}


def _values(networks: Networks, observation: Tensor | Sequences) -> tuple[Tensor, Tensor | None]:
    _, value, state = networks.critic.with_state(observation)
    return value * networks.critic.scale, state
