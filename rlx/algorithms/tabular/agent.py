"""Tabular learning, one transition at a time. Compiled and stepped environments both call these functions."""

from typing import Any, NamedTuple

import numpy as np

from rlx.core.compiled import compiled, uniform
from rlx.core.schedules import scheduled
from rlx.core.types import Array

MONTE_CARLO, SARSA, EXPECTED_SARSA, Q_LEARNING, CROSS_ENTROPY = range(5)

# One environment. Its trail has had `length` entries, and those from `pending` on await their update.
LANE = np.dtype(
    [("random", np.uint64), ("score", float)]
    + [(name, np.int64) for name in ("state", "action", "time", "length", "pending", "episodes")]
)
ENTRY = np.dtype([("reward", float)] + [(name, np.int32) for name in ("state", "action", "first", "last")])
MEMORY = np.dtype(
    [("gain", float), ("discount", float)] + [(name, np.int32) for name in ("state", "action", "next_state")]
)
# One seed. `batch` counts the episodes since cross-entropy last changed the policy.
TALLY = np.dtype([(name, np.int64) for name in ("steps", "episodes", "remembered", "batch")])
# One seed's sums since the last report.
SUMS = np.dtype([(name, float) for name in ("updates", "error", "episodes", "score", "length", "openings", "mistakes")])


class Rule(NamedTuple):
    method: int
    gamma: float
    n_step: int
    first_visit: bool
    lr: float  # 0 means the average of all targets so far.
    lr_schedule: tuple[float, float, int, bool]
    epsilon: tuple[float, float, int, bool]
    replays: int


class Agent(NamedTuple):
    """Every array has a leading axis of seeds. One that the rule does not need is empty."""

    q: Array  # [seeds, tables, states, actions]. Double Q-learning has its two tables after their mean.
    action_mask: Array  # [seeds, states, actions]
    policy: Array  # The same shape: cross-entropy's probabilities.
    visits: Array  # Shaped like `q`.
    seen_in: Array  # [seeds, lanes, states, actions]: the lane's episode, counted from 1, that last had the pair.
    lanes: Array  # [seeds, lanes]
    trails: Array  # [seeds, lanes, a power of two]
    memory: Array  # [seeds, capacity]
    tallies: Array
    sums: Array


_scheduled = compiled(scheduled)


@compiled
def choose(rule: Rule, agent: Agent, seed: int, lane: Any, state: int) -> int:
    action_mask, mass = agent.action_mask[seed, state], uniform(lane)
    if rule.method == CROSS_ENTROPY:
        return _sample(agent.policy[seed, state], action_mask, mass)
    if mass < _scheduled(rule.epsilon, agent.tallies[seed].steps):
        return _any_at_least(agent.q[seed, 0, state], action_mask, -np.inf, uniform(lane))
    return _best(agent.q[seed, 0, state], action_mask, lane)


@compiled
def learn(
    rule: Rule,
    agent: Agent,
    seed: int,
    copy: int,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminal: bool,
    ended: bool,
) -> None:
    """Take in one transition. Afterwards the lane's `action` is the next to take, if the rule has chosen it."""
    lane, trail, tally = agent.lanes[seed, copy], agent.trails[seed, copy], agent.tallies[seed]
    wrap = len(trail) - 1
    entry = trail[lane.length & wrap]
    entry.state, entry.action, entry.reward, entry.first, entry.last = state, action, reward, True, ended
    lane.length += 1
    tally.steps += 1
    if rule.first_visit:
        entry.first = agent.seen_in[seed, copy, state, action] != lane.episodes + 1
        agent.seen_in[seed, copy, state, action] = lane.episodes + 1
    lane.action = choose(rule, agent, seed, lane, next_state) if rule.method == SARSA and not terminal else -1

    if ended or lane.length - lane.pending == rule.n_step:
        bootstraps = not terminal and rule.method != MONTE_CARLO and rule.method != CROSS_ENTROPY
        gain, discount = 0.0, 1.0 if bootstraps else 0.0
        for index in range(lane.length - 1, lane.pending - 1, -1):
            entry = trail[index & wrap]
            gain, discount = entry.reward + rule.gamma * gain, rule.gamma * discount
            if entry.first and (ended or index == lane.pending):
                _update(rule, agent, seed, lane, entry.state, entry.action, gain, discount, next_state)
                if rule.replays:
                    _remember(agent.memory[seed], tally, entry, gain, discount, next_state)
        lane.pending = lane.length if ended else lane.pending + 1
    for _ in range(rule.replays if tally.remembered else 0):
        old = agent.memory[seed, int(uniform(lane) * min(tally.remembered, agent.memory.shape[1]))]
        _update(rule, agent, seed, lane, old.state, old.action, old.gain, old.discount, old.next_state)
    if ended:
        if rule.method != CROSS_ENTROPY:
            lane.length = lane.pending = 0
        lane.action = -1
        lane.episodes += 1
        tally.episodes += 1
        tally.batch += 1


@compiled
def _update(
    rule: Rule,
    agent: Agent,
    seed: int,
    lane: Any,
    state: int,
    action: int,
    gain: float,
    discount: float,
    next_state: int,
) -> None:
    """Move Q(state, action) toward gain + discount × the value of the next state."""
    q, steps = agent.q[seed], agent.tallies[seed].steps
    own = other = 0
    if len(q) > 1:
        own = 1 + int(2 * uniform(lane))
        other = 3 - own

    target = gain
    if discount:
        action_mask, next_q = agent.action_mask[seed, next_state], q[other, next_state]
        if rule.method == SARSA:
            target += discount * next_q[lane.action]
        elif rule.method == EXPECTED_SARSA:
            epsilon = _scheduled(rule.epsilon, steps)
            target += discount * ((1 - epsilon) * _highest(next_q, action_mask) + epsilon * _mean(next_q, action_mask))
        elif own == other:
            target += discount * _highest(next_q, action_mask)
        else:
            target += discount * next_q[_best(q[own, next_state], action_mask, lane)]

    if rule.lr:
        rate = rule.lr * _scheduled(rule.lr_schedule, steps)
    else:
        agent.visits[seed, own, state, action] += 1
        rate = 1 / agent.visits[seed, own, state, action]
    error = q[own, state, action] - target
    q[own, state, action] -= rate * error
    if own != other:
        q[0, state, action] = (q[1, state, action] + q[2, state, action]) / 2
    agent.sums[seed].updates += 1
    agent.sums[seed].error += abs(error)


@compiled
def _remember(memory: Array, tally: Any, entry: Any, gain: float, discount: float, next_state: int) -> None:
    slot = memory[tally.remembered % len(memory)]
    slot.state, slot.action, slot.next_state = entry.state, entry.action, next_state
    slot.gain, slot.discount = gain, discount
    tally.remembered += 1


@compiled
def _highest(row: Array, action_mask: Array) -> float:
    top = -np.inf
    for action in range(len(row)):
        top = max(top, row[action] if action_mask[action] else -np.inf)
    return top


@compiled
def _mean(row: Array, action_mask: Array) -> float:
    total = count = 0.0
    for action in range(len(row)):
        total += row[action] * action_mask[action]
        count += action_mask[action]
    return total / count


@compiled
def _best(row: Array, action_mask: Array, lane: Any) -> int:
    """Ties break at random. The usual case has no branch that depends on a value, which is far faster."""
    top, count, total = _highest(row, action_mask), 0, 0
    for action in range(len(row)):
        is_best = action_mask[action] & (row[action] == top)
        count, total = count + is_best, total + is_best * action
    return total if count == 1 else _any_at_least(row, action_mask, top, uniform(lane))


@compiled
def _any_at_least(row: Array, action_mask: Array, floor: float, mass: float) -> int:
    """One of the legal actions that are not below `floor`, each as likely as the next."""
    count = 0
    for action in range(len(row)):
        count += action_mask[action] & (not row[action] < floor)
    left, chosen = int(mass * count), 0
    for action in range(len(row) - 1):
        left -= action_mask[action] & (not row[action] < floor)
        chosen += left >= 0
    return chosen


@compiled
def _sample(probabilities: Array, action_mask: Array, mass: float) -> int:
    total = 0.0
    for action in range(len(action_mask)):
        total += probabilities[action] * action_mask[action]
    left = mass * total
    for action in range(len(action_mask)):
        left -= probabilities[action] * action_mask[action]
        if left < 0:
            return action
    return _any_at_least(probabilities, action_mask, -np.inf, mass)
