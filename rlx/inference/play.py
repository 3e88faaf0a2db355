"""Plays a saved policy's episodes, and keeps what happened."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from rlx.core.streams import SEED_LIMIT, Streams, stream
from rlx.core.types import Array
from rlx.envs.datasets import Episode
from rlx.envs.task import Simulator
from rlx.inference.policy import Policy

_MOST_AT_ONCE = 50
_MOST_BYTES = 200e6  # Of the observations that are held, were every episode to run to its limit.


def play_episodes(policy: Policy, epsilon: float, limit: int, expected: int = 1) -> Iterator[Episode]:
    """Without end, and up to `expected` side by side. With probability `epsilon`, an action is a random one."""
    task, random = policy.task, stream(policy.seed, "recording")
    copies = max(min(expected, _MOST_AT_ONCE, int(_MOST_BYTES / (limit * task.observations.nbytes))), 1)
    with closing(task.simulator(copies, threads=1, evaluation=True)) as simulator:
        while True:
            simulator.reset(dict(enumerate(random.integers(SEED_LIMIT, size=copies).tolist())))
            yield from _play_each(policy, simulator, random, epsilon, limit)


def _play_each(
    policy: Policy, simulator: Simulator, random: np.random.Generator, epsilon: float, limit: int
) -> Iterator[Episode]:
    observations, masks = [simulator.observation], [simulator.action_mask]
    steps: list[tuple[Array, ...]] = []
    playing, lengths = np.ones(len(simulator.observation), bool), np.zeros(len(simulator.observation), int)
    streams = (
        Streams([policy.seed], "recording", int(random.integers(SEED_LIMIT))) if policy.parts.evaluator.sample else None
    )
    act = policy.parts.evaluator.for_episodes(policy.parts.algorithm.act, streams, len(playing))
    while playing.any() and len(steps) < limit:
        action_mask = simulator.action_mask
        action, _ = act(simulator.observation, action_mask)
        for copy in np.flatnonzero(playing & (random.random(len(playing)) < epsilon)).tolist():
            action[copy] = policy.task.random_action(random, action_mask if action_mask is None else action_mask[copy])[
                0
            ]
        action = simulator.as_taken(action)
        outcome = simulator.step(action, playing)
        observations.append(simulator.observation)
        masks.append(simulator.action_mask)
        steps.append((action, outcome.reward, outcome.terminal, outcome.terminated))
        lengths += playing
        playing = playing & ~(outcome.terminated | outcome.truncated)

    seen, actions, rewards, terminals, terminated = map(np.array, (observations, *zip(*steps, strict=True)))
    allowed = np.array(masks) if policy.task.has_action_masks else None
    for copy, length in enumerate(lengths):
        states, own = (slice(length + 1), copy), (slice(length), copy)
        action_mask = allowed if allowed is None else allowed[states]
        yield Episode(seen[states], action_mask, actions[own], rewards[own], bool(terminated[own][-1]), terminals[own])
