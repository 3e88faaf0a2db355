"""Owns the tabular agent's arrays: makes them, grows them and saves them."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from rlx.algorithms.tabular.agent import CROSS_ENTROPY, ENTRY, LANE, MEMORY, MONTE_CARLO, SUMS, TALLY, Agent, Rule
from rlx.core.machine import refuse_beyond_memory
from rlx.core.state import Stateful
from rlx.core.streams import stream
from rlx.core.types import Array
from rlx.envs.task import Task
from rlx.rules.cross_entropy import blend_frequencies, is_elite

_FIRST_ROOM = 32


class Store(Stateful):
    saved = ("_room", "_arrays")

    def __init__(
        self,
        rule: Rule,
        seeds: Sequence[int],
        task: Task,
        states: int,
        double: bool,
        initial: float | list[float],
        capacity: int,
    ) -> None:
        self._keeps_episodes = rule.method in (MONTE_CARLO, CROSS_ENTROPY)
        table, lanes, tables = (states, task.actions), task.num_envs, 3 if double else 1
        room = _FIRST_ROOM if self._keeps_episodes else 1 << (rule.n_step - 1).bit_length()
        layout: dict[str, tuple[tuple[int, ...], Any]] = {
            "q": ((tables, *table), float),
            "action_mask": (table, bool),
            "policy": (table if rule.method == CROSS_ENTROPY else (0, 0), float),
            "visits": ((0 if rule.lr else tables, *table), np.int64),
            "seen_in": ((lanes * rule.first_visit, *table), np.int64),
            "lanes": ((lanes,), LANE),
            "trails": ((lanes, room), ENTRY),
            "memory": ((capacity,), MEMORY),
            "tallies": ((), TALLY),
            "sums": ((), SUMS),
        }
        sizes = (math.prod(shape) * np.dtype(dtype).itemsize for shape, dtype in layout.values())
        # The last and the best policy are copies of the first table.
        self.nbytes = len(seeds) * (sum(sizes) + 16 * math.prod(table))
        refuse_beyond_memory(self.nbytes, "This table", "seeds, network.bins or replay.capacity")
        self.agent = agent = Agent(
            **{name: np.zeros((len(seeds), *shape), dtype) for name, (shape, dtype) in layout.items()}
        )
        agent.q[:] = np.reshape(initial, (-1, 1))
        agent.action_mask[:] = task.model.action_mask if task.model else True
        if agent.policy.size:
            agent.policy[:] = agent.action_mask / agent.action_mask.sum(axis=-1, keepdims=True)
        agent.lanes["action"] = -1
        agent.lanes["random"] = [stream(seed, "table").bit_generator.random_raw(lanes) for seed in seeds]

    def follow_loaded_weights(self, steps: int) -> None:
        q = self.agent.q
        q[:, 1:] = q[:, :1]
        # A step size of 1/n would otherwise forget each value at its first visit.
        self.agent.visits[:] = -(-steps // math.prod(q.shape[2:]))

    @property
    def _arrays(self) -> dict[str, Array]:
        return self.agent._asdict()

    @_arrays.setter
    def _arrays(self, arrays: dict[str, Array]) -> None:
        self.agent = Agent(**arrays)

    @property
    def _room(self) -> int:
        return self.agent.trails.shape[-1]

    @_room.setter
    def _room(self, room: int) -> None:
        trails = np.zeros((*self.agent.lanes.shape, room), ENTRY)
        trails[..., : self._room] = self.agent.trails
        self.agent = self.agent._replace(trails=trails)

    @property
    def length_limit(self) -> int:
        """The length at which a trail must wait for `make_room`. An n-step trail goes round and round instead."""
        return self._room if self._keeps_episodes else np.iinfo(np.int64).max

    def make_room(self) -> bool:
        """Returns whether any trail was full."""
        if not self._keeps_episodes or self.agent.lanes["length"].max() < self._room:
            return False
        self._room *= 2
        return True

    def follow_elite(self, seed: int, percentile: float, rate: float) -> None:
        """The cross-entropy update, on the episodes that a seed has finished since its last."""
        agent = self.agent
        entries = np.concatenate([self._drop_finished(seed, copy) for copy in range(agent.lanes.shape[1])])
        episode = entries["last"].cumsum() - entries["last"]
        elite = entries[is_elite(np.bincount(episode, entries["reward"]), percentile)[episode]]
        agent.policy[seed] = blend_frequencies(
            agent.policy[seed], agent.action_mask[seed], elite["state"], elite["action"], rate
        )
        agent.tallies["batch"][seed] = 0

    @contextmanager
    def off_the_clock(self) -> Iterator[Agent]:
        """The agent with one lane, and with its counts of steps and episodes put back afterwards."""
        agent, tallies = self.agent, self.agent.tallies.copy()
        lanes = agent.lanes[:, :1].copy()
        yield agent._replace(lanes=lanes, trails=agent.trails[:, :1].copy())
        agent.lanes["random"][:, :1] = lanes["random"]
        for name in ("steps", "episodes"):
            agent.tallies[name] = tallies[name]

    def _drop_finished(self, seed: int, copy: int) -> Array:
        """Takes the finished episodes out of a trail, and returns them."""
        lane, trail = self.agent.lanes[seed, copy], self.agent.trails[seed, copy]
        start, length = int(lane["pending"]), int(lane["length"])
        finished = trail[:start].copy()
        trail[: length - start] = trail[start:length]
        lane["pending"], lane["length"] = 0, length - start
        return finished
