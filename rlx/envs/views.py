"""Who sees what. This is all that sets the multi-agent architectures apart."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from rlx.core.types import Array
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import RenderedSimulator, Simulator, Task
from rlx.envs.team import TeamTask, given_mask

# own: its observation. all: every agent's. state: the global one or, with none, every observation.
ObservationScope = Literal["own", "all", "state"]


class View(Task):
    """A team's task as one agent's network knows it. Its observation is some `columns` of the team's row.

    A critic's rows go on with every agent's action, and then the agents' numbers. Agents that share a network
    each find themselves where the first of them stands among the others.
    """

    def __init__(
        self,
        team: TeamTask,
        group: list[int],
        number: int,
        scope: ObservationScope,
        role: Literal["actor", "value", "q"],
    ) -> None:
        layout, agents = team.layout, team.layout.agents
        self.name, self.action_space = f"{agents[number].name} of {team.name}", agents[number].action_space
        self.has_action_masks = team.has_action_masks and not self.is_continuous
        order = [{group[0]: number, number: group[0]}.get(other, other) for other in range(len(agents))]
        columns = np.arange(len(layout.blank) + layout.action_size + len(agents))
        done, numbers = columns[len(layout.blank) :], columns[-len(agents) :]

        has_state = scope == "state" and layout.state_format
        seen = [agents[other] for other in ([number] if scope == "own" or has_state else order)]
        parts: list[tuple[str, Any, Array]] = [(a.name, a.observations.space, columns[a.seen]) for a in seen]
        if scope != "own" and role != "actor":
            parts += [("/alive", spaces.MultiBinary(len(agents)), columns[layout.alive][order])]
        if scope == "state" and layout.state_format:
            parts += [("/state", layout.state_format.space, columns[layout.state])]
            parts += [("/number", spaces.Discrete(len(agents)), numbers[[number]])]
        if scope != "own" and role == "q":
            # Its own action picks among the critic's outputs instead.
            for other in (agents[other] for other in order if other != number):
                space = other.action_space
                counted = spaces.Discrete(space.n) if isinstance(space, spaces.Discrete) else space
                parts += [(f"/{other.name}", counted, done[other.done])]

        self.columns = np.concatenate([own for _, _, own in parts])
        joined = spaces.Dict([(name, space) for name, space, _ in parts])
        self.observations = agents[number].observations if scope == "own" else ObservationFormat(joined)

    def mask_in(self, observation: Any) -> Any:
        return given_mask(observation, None) if self.has_action_masks else None

    def of(self, rows: Array) -> Array:
        seen = rows[..., self.columns].astype(self.observations.dtype, copy=False)
        return seen.reshape(*rows.shape[:-1], *self.observations.shape)

    @cached_property
    def sample_observations(self) -> Array:
        return np.zeros((1, *self.observations.shape))

    @cached_property
    def background(self) -> float:
        return 0.0

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        raise NotImplementedError("Only the team is stepped.")

    def rendered_simulator(self) -> RenderedSimulator:
        raise NotImplementedError("Only the team is rendered.")
