"""The steps of Monte Carlo tree search. A tree is a row of nodes, with its root first and siblings side by side."""

import math
from typing import Any

import numpy as np

from rlx.core.compiled import compiled, compiled_apart, uniform
from rlx.core.types import Array
from rlx.games.board import Board, copy_board
from rlx.games.rules import can_win_at_once, is_allowed, play, result_for, wins_at_once
from rlx.games.search.features import mark_changed
from rlx.games.search.rollouts import NOW, roll_out, weigh_moves

# `total` sums the values backed up, as seen by the side whose `action` led here.
# Where the search proves results (Winands et al., 2008), `proven` is 1 or −1 once that side is sure to win or lose.
NODE = np.dtype(
    [
        *((name, np.float32) for name in ("prior", "total")),
        *((name, np.int32) for name in ("visits", "parent", "first_child", "proven")),
        *((name, np.int16) for name in ("children", "action")),
    ]
)
_SURE = 1e6
Tree = Any  # A row of `NODE`.


@compiled_apart
def descend(tree: Tree, root: Board, board: Board, exploration: float, is_simple: bool) -> int:
    """Follow the best scores to a leaf, whose position is left on `board`.

    Each node on the way counts as lost until `back_up`, so that descents made meanwhile go elsewhere.
    """
    copy_board(root, board)
    board.random = np.uint64(uniform(root) * 2.0**63)
    index = 0
    while True:
        node, chosen = tree[index], 0
        is_open = node.children and not (index and node.proven)
        if is_open and is_simple and board.to_play != root.to_play:
            chosen = _drawn_child(tree, node, uniform(board))
        elif is_open:
            chosen = _best_child(tree, node, exploration, is_simple)
        node.visits += 1
        node.total -= 1
        if not chosen:
            return index
        index = chosen
        play(board, board.point_of[tree[index].action])


@compiled
def _best_child(tree: Tree, node: Any, exploration: float, is_simple: bool) -> int:
    """By Q + c·π·√ΣN/(1+N), where an untried move has its parent's Q. Simply, by Q + c·π/(1+N), and 0."""
    bonus = exploration if is_simple else exploration * math.sqrt(max(node.visits - 1, 1))
    untried = 0.0 if is_simple else -node.total / node.visits
    best, best_score = node.first_child, -np.inf
    for index in range(node.first_child, node.first_child + node.children):
        child = tree[index]
        score = (child.total / child.visits if child.visits else untried) + bonus * child.prior / (1 + child.visits)
        score += _SURE * child.proven
        if score > best_score:
            best, best_score = index, score
    return best


@compiled
def _drawn_child(tree: Tree, node: Any, mass: float) -> int:
    last = node.first_child + node.children - 1
    for index in range(node.first_child, last):
        mass -= tree[index].prior
        if mass < 0:
            return index
    return last


@compiled_apart
def expand(tree: Tree, used: int, index: int, board: Board, odds: Array, proves: bool) -> int:
    """Give a leaf a child for each sensible move, with priors in proportion to `odds`. Returns the nodes used."""
    node, total = tree[index], 0.0
    if node.children:
        return used  # Two descents of one batch met here.
    node.first_child = used
    for action in range(len(odds)):
        if is_allowed(board, board.point_of[action], True):
            child = tree[used]
            child.prior, child.action, child.parent = odds[action] + 1e-30, action, index
            child.total, child.visits, child.first_child, child.children = 0, 0, 0, 0
            child.proven = proves and wins_at_once(board, board.point_of[action])
            used, total = used + 1, total + child.prior
    node.children = used - node.first_child
    for sibling in range(node.first_child, used):
        tree[sibling].prior /= total
    return used


@compiled
def back_up(tree: Tree, index: int, value: float) -> None:
    """`value` is for the side to move at the leaf."""
    while index >= 0:
        value = -value
        tree[index].total += 1 + value
        index = tree[index].parent


@compiled
def _pass_proof_up(tree: Tree, index: int) -> None:
    """A position is won if any move wins it, and lost if every move loses it."""
    while index and tree[index].proven:
        index = tree[index].parent
        best = -1
        for child in range(tree[index].first_child, tree[index].first_child + tree[index].children):
            best = max(best, tree[child].proven)
        tree[index].proven = -best


@compiled_apart
def find_leaves(
    trees: Array,
    roots: Array,
    rows: Array,
    width: int,
    exploration: float,
    is_simple: bool,
    proves: bool,
    leaves: Array,
    found: Array,
) -> int:
    """Descend each tree `width` times. Returns how many leaves need a value; `found` has their tree and node."""
    count = 0
    for row in rows:
        for _ in range(width):
            leaf = leaves[count]
            index = descend(trees[row], roots[row], leaf, exploration, is_simple)
            node = trees[row][index]
            if proves and index and not node.proven and not leaf.is_over and can_win_at_once(leaf):
                node.proven = -1
            if index and node.proven:
                _pass_proof_up(trees[row], index)
                back_up(trees[row], index, -node.proven)
            elif index and leaf.is_over:
                back_up(trees[row], index, result_for(leaf, leaf.to_play))
            else:
                found[count, 0], found[count, 1] = row, index
                count += 1
    return count


@compiled_apart
def expand_each(trees: Array, used: Array, leaves: Array, found: Array, odds: Array, proves: bool) -> None:
    for leaf in range(len(odds)):
        row = found[leaf, 0]
        used[row] = expand(trees[row], used[row], found[leaf, 1], leaves[leaf], odds[leaf], proves)


@compiled_apart
def back_up_each(trees: Array, found: Array, values: Array) -> None:
    for leaf in range(len(values)):
        back_up(trees[found[leaf, 0]], found[leaf, 1], values[leaf])


@compiled_apart
def search_by_rollouts(
    trees: Array,
    used: Array,
    roots: Array,
    rows: Array,
    simulations: int,
    exploration: float,
    factors: Array,
    leaves: Array,
    odds: Array,
) -> None:
    """The whole search with no network: the rollouts' policy gives the priors too."""
    for row in rows:
        tree, leaf = trees[row], leaves[row]
        for _ in range(simulations):
            index = descend(tree, roots[row], leaf, exploration, False)
            # Most leaves are never met again, so one gets its children at its second visit.
            if not index or (tree[index].visits > 1 and not leaf.is_over):
                _rollout_odds(leaf, factors, odds[row])
                used[row] = expand(tree, used[row], index, leaf, odds[row], False)
            back_up(tree, index, roll_out(leaf, factors))


@compiled
def _rollout_odds(board: Board, factors: Array, odds: Array) -> None:
    total = float(board.open_count)
    if len(factors):
        mark_changed(board, True)
        total = weigh_moves(board, factors)
    if not board.line:
        odds[len(odds) - 1] = total / len(odds) * board.passes  # Rollouts do not pass, so it is only tried in reply.
    for place in range(board.open_count):
        odds[board.action_of[board.open[place]]] = board.odds[NOW, place] if len(factors) else 1


@compiled_apart
def keep_subtree(tree: Tree, index: int, kept: Tree) -> int:
    """Copy a node and all below it to `kept`, as a tree. Returns the nodes used."""
    kept[0] = tree[index]
    kept[0].parent = -1
    done, used = 0, 1
    while done < used:
        first, kept[done].first_child = kept[done].first_child, used
        for child in range(first, first + kept[done].children):
            kept[used] = tree[child]
            kept[used].parent = done
            used += 1
        done += 1
    return used
