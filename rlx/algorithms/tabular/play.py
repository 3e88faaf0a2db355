"""Runs the tabular agent: on a model, wholly in compiled code, or beside environments that Python steps."""

from typing import NamedTuple

from rlx.algorithms.tabular.agent import Agent, Rule, choose, learn
from rlx.core.compiled import compiled
from rlx.core.types import Array
from rlx.envs.mdp.model import Dynamics
from rlx.envs.mdp.sampling import draw_opening, draw_outcome


class World(NamedTuple):
    dynamics: Dynamics
    rewards: Array  # For each outcome, as learned.
    noise_scale: float
    time_limit: int
    is_best: Array  # [states, actions] by the exact values, or empty.


class Limits(NamedTuple):
    """A seed pauses at the first of these that it meets."""

    steps: int
    episodes: int
    batch: int
    length: int


@compiled
def play(rule: Rule, agent: Agent, world: World, limits: Limits, active: Array) -> None:
    for seed in range(len(active)):
        lane, tally, sums = agent.lanes[seed, 0], agent.tallies[seed], agent.sums[seed]
        while active[seed] and tally.steps < limits.steps and tally.episodes < limits.episodes:
            if tally.batch >= limits.batch or lane.length >= limits.length:
                break
            state = lane.state if lane.time else draw_opening(world.dynamics, lane)
            action = lane.action if lane.action >= 0 else choose(rule, agent, seed, lane, state)
            if lane.time == 0 and len(world.is_best):
                sums.openings += 1
                sums.mistakes += not world.is_best[state, action]

            number, noise = draw_outcome(world.dynamics, state, action, lane)
            outcome, reward = world.dynamics.outcomes[number], world.rewards[number] + world.noise_scale * noise
            lane.state = outcome.next_state
            lane.score += outcome.reward + noise
            lane.time += 1
            ended = outcome.terminal or lane.time == world.time_limit
            learn(rule, agent, seed, 0, state, action, reward, lane.state, outcome.terminal, ended)
            if ended:
                sums.episodes += 1
                sums.score += lane.score
                sums.length += lane.time
                lane.score, lane.time = 0.0, 0


@compiled
def choose_all(rule: Rule, agent: Agent, states: Array, actions: Array) -> None:
    """Fills `actions`. Like `states`, it is shaped [seeds, lanes]."""
    for seed in range(len(states)):
        for copy in range(states.shape[1]):
            lane, state = agent.lanes[seed, copy], states[seed, copy]
            actions[seed, copy] = lane.action if lane.action >= 0 else choose(rule, agent, seed, lane, state)


@compiled
def learn_all(
    rule: Rule,
    agent: Agent,
    active: Array,
    state: Array,
    action: Array,
    reward: Array,
    next_state: Array,
    terminal: Array,
    ended: Array,
) -> None:
    """The transitions are shaped [seeds, any number]. They go to the lanes in turn."""
    for seed in range(len(active)):
        for index in range(state.shape[1] if active[seed] else 0):
            at, copy = (seed, index), index % agent.lanes.shape[1]
            learn(rule, agent, seed, copy, state[at], action[at], reward[at], next_state[at], terminal[at], ended[at])
