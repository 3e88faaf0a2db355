"""Tasks with several agents that act at once. A copy's observation is one row, with a part for each agent."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.actions import in_box
from rlx.envs.adapters.checks import SpaceCheck
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import Task

_ONE_ROW = np.ones(1, bool)


@dataclass(frozen=True)
class Agent:
    key: Any  # The environment's own name for it.
    observations: ObservationFormat
    action_space: spaces.Discrete[Any] | spaces.Box
    check: SpaceCheck
    seen: slice  # Its part of a row of observations,
    done: slice  # of a row of actions,
    choices: slice  # and of a row of legal actions.

    @property
    def name(self) -> str:
        """Safe in a tag and in a file's name."""
        return re.sub(r"[^\w.-]+", "_", str(self.key))

    @property
    def kind(self) -> tuple[Any, ...]:
        """Agents are interchangeable if they have the same spaces, and names that differ only in a last number."""
        return self.name.rstrip("0123456789"), self.observations.space, self.action_space

    def idle_action(self, action_mask: Array) -> Array:
        """Its part of a row of actions: the first that is legal, or the nearest to zero."""
        space = self.action_space
        if isinstance(space, spaces.Box):
            return np.clip(0, space.low, space.high).ravel()
        return action_mask[self.choices].argmax(keepdims=True)

    def env_action(self, row: Array) -> Any:
        space = self.action_space
        if isinstance(space, spaces.Box):
            return in_box(space, row[self.done].reshape(space.shape))
        return int(row[self.done.start]) + int(space.start)


class Layout:
    """A row holds every agent's observation, then `alive` and `acting` flags for each, then any global state.

    An agent acts while the environment lists it. One that a time limit stops is still alive in that last row,
    since value flows back from there. Absent agents' parts are blank.
    """

    def __init__(
        self, name: str, spaces_by_key: Mapping[Any, tuple[Any, Any]], state: spaces.Space[Any] | None = None
    ) -> None:
        self.agents: list[Agent] = []
        ends = [0, 0, 0]
        for key, (observation_space, action_space) in spaces_by_key.items():
            if not isinstance(action_space, spaces.Discrete | spaces.Box):
                raise UsageError(f"Agent {key} takes {action_space}. rlx needs Discrete or Box actions.")
            observations, is_box = ObservationFormat(observation_space), isinstance(action_space, spaces.Box)
            sizes = np.prod(observations.shape), np.prod(action_space.shape or 1), 0 if is_box else action_space.n  # type: ignore[union-attr]
            parts = [slice(end, end + int(size)) for end, size in zip(ends, sizes, strict=True)]
            check = SpaceCheck(f"{name}, for its agent {key},", observations, action_space, for_table=False)
            self.agents.append(Agent(key, observations, action_space, check, *parts))
            ends = [part.stop for part in parts]
        count = len(self.agents)
        if len({agent.name for agent in self.agents}) < count:
            raise UsageError("Two agents' names differ only in punctuation. Rename one.")
        self.alive, self.acting = slice(ends[0], ends[0] + count), slice(ends[0] + count, ends[0] + 2 * count)
        self.state_format = None if state is None else ObservationFormat(state)
        if self.state_format:
            self.state_check = SpaceCheck(f"{name}, in its state,", self.state_format, spaces.Space(), for_table=False)
        blanks = [_blank(agent.observations) for agent in self.agents] + [np.zeros(2 * count)]
        self.blank = np.concatenate([*blanks, _blank(self.state_format) if self.state_format else []], dtype=np.float32)
        self.state = slice(self.acting.stop, len(self.blank))
        self.action_size, self.choices = ends[1:]

    def write(self, row: Array, action_mask: Array, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> None:
        """Fill in what the agents see, and which of their actions are legal."""
        row[:], action_mask[:] = self.blank, True
        for agent in self.agents:
            if agent.key in observations:
                row[agent.seen] = agent.check.packed(observations[agent.key]).ravel()
                if agent.check.has_ranges:
                    agent.check.check_range(row[None, agent.seen], _ONE_ROW)
                # One that waits for its turn may have no legal action.
                mask = given_mask(observations[agent.key], infos.get(agent.key))
                action_mask[agent.choices] = agent.check.mask(mask, may_be_empty=True)


def given_mask(observation: Any, info: Any) -> Any:
    """PettingZoo has it in either."""
    for place in (observation, info):
        if isinstance(place, dict) and "action_mask" in place:
            return place["action_mask"]
    return None


def _blank(observations: ObservationFormat) -> Array:
    """Zeros but, for a discrete part, a number that is none of its values."""
    parts = observations.parts
    return np.concatenate([np.ravel(getattr(part.space, "start", np.ones(part.size))) - 1 for part in parts])


class TeamTask(Task):
    """Rewards and terminals have a last axis of agents. An episode ends when no agent is left."""

    suggested_algorithms = "algo=decentralized_ac, centralized_ac, ctde_ac, ippo or mappo"

    def __init__(self, name: str, layout: Layout, num_envs: int, time_limit: int | None, mixed_policy: bool) -> None:
        self.name, self.layout, self.num_envs, self.time_limit = name, layout, num_envs, time_limit
        self.agent_names = [agent.name for agent in layout.agents]
        self.needs_mixed_policy = mixed_policy
        self.observations = ObservationFormat(spaces.Box(-np.inf, np.inf, layout.blank.shape))
        self.action_space = spaces.Tuple([agent.action_space for agent in layout.agents])

    def idle_action(self, action_mask: Array | None) -> Array:
        allowed = np.ones(self.layout.choices, bool) if action_mask is None else action_mask[0]
        return np.concatenate([agent.idle_action(allowed) for agent in self.layout.agents])[None]

    def groups(self, share: bool) -> list[list[int]]:
        """The agents, by number, that have one network between them."""
        kinds = [agent.kind if share else number for number, agent in enumerate(self.layout.agents)]
        firsts = [kinds.index(kind) for kind in kinds]
        return [[number for number, first in enumerate(firsts) if first == own] for own in sorted(set(firsts))]

    def measure_policies(self, probabilities: Callable[[Array], list[Array]]) -> dict[str, Array]:
        """Exact metrics, where there are any. It may ask for each agent's policy at a row, as [seeds, actions]."""
        return {}
