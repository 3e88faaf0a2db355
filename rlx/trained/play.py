"""Plays a saved policy one episode at a time, and keeps what happened."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from rlx.core.streams import SEED_LIMIT, stream
from rlx.envs.datasets import Episode
from rlx.trained.policy import Policy


def play_episodes(policy: Policy, epsilon: float, limit: int) -> Iterator[Episode]:
    """Without end. With probability `epsilon`, an action is a random one."""
    task, random, one = policy.task, stream(policy.seed, "recording"), np.ones(1, bool)
    with closing(task.simulator(1, threads=1, evaluation=True)) as simulator:
        while True:
            simulator.reset({0: int(random.integers(SEED_LIMIT))})
            observations, masks, steps = [simulator.observation], [simulator.legal], []
            for _ in range(limit):
                action, _ = policy.parts.algorithm.act(simulator.observation, simulator.legal)
                if random.random() < epsilon:
                    action = task.random_action(random, simulator.legal)
                action = simulator.as_taken(action)
                outcome = simulator.step(action, one)
                observations.append(simulator.observation)
                masks.append(simulator.legal)
                steps.append((action, outcome.reward, outcome.terminal))
                if outcome.terminated[0] or outcome.truncated[0]:
                    break
            actions, rewards, terminals = map(np.concatenate, zip(*steps, strict=True))
            legal = np.array(masks)[:, 0] if task.has_action_masks else None
            yield Episode(np.concatenate(observations), legal, actions, rewards, bool(outcome.terminated[0]), terminals)
