"""The Bellman equations of a model, and the ways to solve them."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg
from threadpoolctl import threadpool_limits

from rlx.core.compiled import compiled
from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Outcome, Task

_TIE = 1e-10  # Of the largest value.
_FEW_STATES = 1_000  # Even dense factors are cheap.
_ROUNDING = 4 * np.finfo(float).eps
_MOST_REFINEMENTS = 30  # Each aims at two more digits, which rounding allows even where γ is very near 1.


class Bellman:
    """q = reward + γ × transitions @ v. A policy is an array of probabilities, shaped [states, actions]."""

    def __init__(self, task: Task, rewards: RewardRule, gamma: float) -> None:
        assert task.model
        self.model = model = task.model
        self.gamma = gamma
        outcomes, pairs = model.outcomes, model.pairs
        if rewards.clip and outcomes["noise"].any():
            raise UsageError(f"The model of {task.name} cannot clip its noisy rewards. Leave reward.clip out.")
        probability, terminal = outcomes["probability"], outcomes["terminal"]
        before, after = (
            (states + task.first_state)[:, None] for states in (pairs // model.actions, outcomes["next_state"])
        )
        self.outcome_rewards = rewards(Outcome(outcomes["reward"], terminal, terminal, terminal), before, after, gamma)
        self._reward = np.bincount(pairs, probability * self.outcome_rewards, model.action_mask.size)
        self._can_end = np.bincount(pairs, probability * terminal, model.action_mask.size) > 0
        entries = probability * ~terminal, outcomes["next_state"], model.starts.astype(np.int32)
        self._transitions = sparse.csr_array(entries, shape=(model.action_mask.size, model.states), copy=True)
        self._transitions.eliminate_zeros()

    def action_values(self, values: Array) -> Array:
        """Illegal actions get −∞."""
        q = (self._reward + self.gamma * (self._transitions @ values)).reshape(self.model.action_mask.shape)
        return np.where(self.model.action_mask, q, -np.inf)

    def sweep(self, values: Array, policy: Array | None, *, in_place: bool) -> Array:
        """Back up every state under the policy, or else by its best action. Returns the largest and mean change."""
        matrix, source = self._transitions, values if in_place else values.copy()
        weights = self.model.action_mask if policy is None else policy
        parts = matrix.indptr, matrix.indices, matrix.data, self._reward
        return np.array(_sweep(*parts, self.gamma, weights, policy is None, source, values))

    def solve(self, policy: Array) -> Array:
        """A policy's values, by one sparse linear solve."""
        states, actions = policy.shape
        pairs = np.flatnonzero(policy).astype(np.int32)
        mixing = sparse.csr_array(
            (policy.ravel()[pairs].astype(float), (pairs // actions, pairs)), (states, policy.size)
        )
        system, rewards = sparse.eye_array(states) - self.gamma * (mixing @ self._transitions), mixing @ self._reward
        if self._factors_fill_in and (values := _solve_iteratively(system.tocsr(), rewards)) is not None:
            return values
        return _factorise(system).solve(rewards)

    @cached_property
    def _factors_fill_in(self) -> bool:
        """LU factors stay sparse for chains and grids. Where transitions lead anywhere, they take cubic time."""
        states = self.model.states
        if self.model.grid or states <= _FEW_STATES:
            return False
        entries = self._transitions.tocoo()
        graph = sparse.csr_array((entries.data, (entries.row // self.model.actions, entries.col)), (states, states))
        graph += graph.T
        # A state that most others lead to, such as a restart, adds only one row and column to the factors.
        degrees = np.diff(graph.indptr)
        ordinary = np.flatnonzero(degrees <= max(np.sqrt(states), 10 * degrees.mean()))
        graph = graph[ordinary][:, ordinary]
        rank = np.argsort(csgraph.reverse_cuthill_mckee(graph, symmetric_mode=True))
        rows, columns = graph.nonzero()
        # A square grid's bandwidth is about the root of its states.
        return bool(np.abs(rank[rows] - rank[columns]).max(initial=0) > 5 * np.sqrt(states))

    def best_actions(self, values: Array) -> Array:
        q = self.action_values(values)
        return q >= q.max(axis=1, keepdims=True) - _TIE * max(np.abs(values).max(), 1e-300)

    def greedy(self, values: Array) -> Array:
        """An action for each state. With γ = 1 a loop can tie with the way out, and the way out is taken."""
        best = self.best_actions(values)
        way_out = self._way_out(best) if self.gamma == 1 else -1
        return np.where(np.asarray(way_out) >= 0, way_out, best.argmax(axis=1))

    def improve(self, values: Array, policy: Array) -> Array | None:
        """The greedy policy for the values of `policy`, or None if that is greedy already."""
        if self.best_actions(values)[policy > 0].all():
            return None
        better = np.eye(self.model.actions)[self.greedy(values)]
        self.check_ends(better, "a policy that never ends keeps gaining from state {}, so its value is infinite")
        return better

    def optimal_values(self) -> Array:
        """By policy iteration, which is exact."""
        self.check_solvable()
        way_out = self._way_out(self.model.action_mask)
        policy = np.eye(self.model.actions)[np.where(way_out >= 0, way_out, self.model.action_mask.argmax(axis=1))]
        # With γ very near 1, ties and rounding could lead round a cycle of policies. So an action stays until it is
        # beaten, and no policy is tried twice.
        seen = set()
        while (key := hash(policy.tobytes())) not in seen:
            seen.add(key)
            values = self.solve(policy)
            if (better := self.improve(values, policy)) is not None:
                is_beaten = (policy > self.best_actions(values)).any(axis=1, keepdims=True)
                policy = np.where(is_beaten, better, policy) if self.gamma < 1 else better
        return values

    def check_solvable(self) -> None:
        self.check_ends(self.model.action_mask, "no policy ever ends an episode from state {}, so it has no value")

    def check_ends(self, policy: Array, problem: str) -> None:
        if self.gamma == 1 and len(stuck := np.flatnonzero(self._way_out(policy > 0) < 0)):
            raise UsageError(
                f"algo.gamma=1, but {problem.format(self.model.labels[stuck[0]])}. Set algo.gamma below 1."
            )

    def _way_out(self, allowed: Array) -> Array:
        """For each state, an allowed action on a shortest path to an end; −1 where there is no such path."""
        states, actions = allowed.shape
        pairs = np.flatnonzero(allowed).astype(np.int32)
        # Searched backwards from the end, through nodes for the states and then for the allowed pairs.
        end, nodes = states + len(pairs), states + np.arange(len(pairs), dtype=np.int32)
        into, ending = self._transitions[pairs].tocoo(), nodes[self._can_end[pairs]]
        origin = np.concatenate([np.full(len(ending), end, np.int32), into.col, nodes])
        target = np.concatenate([ending, states + into.row, pairs // actions])
        graph = sparse.csr_array((np.ones(len(origin)), (origin, target)), shape=(end + 1, end + 1))
        via = csgraph.breadth_first_order(graph, end)[1][:states]
        return np.where(via >= 0, pairs[(via - states).clip(min=0)] % actions, -1)


def _factorise(system: sparse.sparray) -> linalg.SuperLU:
    # The diagonal dominates, so no pivoting is needed, and the order that keeps a grid sparse can be kept.
    return linalg.splu(system.tocsc(), "MMD_AT_PLUS_A", 0.0, panel_size=4, options={"SymmetricMode": True})


@threadpool_limits.wrap(1, "blas")  # On a busy machine, threads make its short vector products many times slower.
def _solve_iteratively(system: sparse.csr_array, rewards: Array) -> Array | None:
    """By a Krylov method, until the residual is down to rounding error, as LU's is. None if it does not get there."""
    # The preconditioner solves exactly for a spanning tree of the likeliest transitions, whose factors do not fill in.
    # That takes care of long chains and nearly certain moves, on which a Krylov method alone is slow.
    roots = abs(system / system.diagonal()[:, None]).sqrt()  # Their sum favours links that go both ways.
    tree = csgraph.minimum_spanning_tree(-sparse.triu(roots + roots.T, k=1)).astype(bool)
    factors = _factorise(system * (tree + tree.T + sparse.eye_array(len(rewards), dtype=bool)))
    preconditioner = linalg.LinearOperator(system.shape, factors.solve, dtype=float)
    values, residual, magnitudes = np.zeros(len(rewards)), rewards, abs(system)
    noise = _ROUNDING * np.sqrt(np.diff(system.indptr))  # A longer row's sum has more rounding error.
    for _ in range(_MOST_REFINEMENTS):
        if (np.abs(residual) <= noise * (magnitudes @ np.abs(values)).max()).all():
            return values
        if not np.isfinite(scale := np.abs(residual).max()):
            break
        step, _ = linalg.gcrotmk(system, residual / scale, rtol=1e-2, maxiter=20, M=preconditioner)
        values += scale * step
        residual = rewards - system @ values
    return None


@compiled
def _sweep(
    starts: Array,
    targets: Array,
    probabilities: Array,
    rewards: Array,
    gamma: float,
    weights: Array,
    takes_best: bool,
    source: Array,
    values: Array,
) -> tuple[float, float]:
    states, actions = weights.shape
    largest = total = 0.0
    for state in range(states):
        value = -np.inf if takes_best else 0.0
        for action in range(actions):
            if weights[state, action]:
                pair, ahead = np.uint64(state * actions + action), 0.0
                for entry in range(np.uint32(starts[pair]), np.uint32(starts[pair + np.uint64(1)])):
                    ahead += probabilities[entry] * source[np.uint32(targets[entry])]
                q = rewards[pair] + gamma * ahead
                value = max(value, q) if takes_best else value + weights[state, action] * q
        change = abs(value - values[state])
        largest, total, values[state] = max(largest, change), total + change, value
    return largest, total / states
