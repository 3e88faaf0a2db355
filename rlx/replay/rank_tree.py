"""Finds the slot with the k-th largest key, in logarithmic time: a treap that counts its subtrees."""

import numpy as np

from rlx.core.compiled import jit
from rlx.core.state import Stateful
from rlx.core.types import Array

# A node is one slot. Node 0 stands for "none", and its left child is the root.
_NODE = np.dtype([("key", np.float32), ("size", np.int32), ("parent", np.int32), ("child", np.int32, 2)])
_LEFT, _RIGHT = 0, 1


class RankTree(Stateful):
    """One tree for each seed, with larger keys to the left. Of equal keys, the last assigned ranks first."""

    saved = ("_nodes",)
    BYTES_PER_SLOT = _NODE.itemsize

    def __init__(self, seeds: int, capacity: int) -> None:
        self._nodes = np.zeros((seeds, capacity + 1), _NODE)

    def assign(self, slots: Array, keys: Array) -> None:
        _assign(self._nodes, slots, keys)

    def find(self, ranks: Array) -> Array:
        """The slots with these ranks, counted from 0."""
        return _find(self._nodes, ranks)


@jit
def _assign(trees: Array, slots: Array, keys: Array) -> None:
    for seed, tree in enumerate(trees):
        for index, slot in enumerate(slots[seed]):
            node = slot + 1
            if tree[node].size > 0:
                _remove(tree, node)
            tree[node].key = keys[seed, index]
            _insert(tree, node)


@jit
def _find(trees: Array, ranks: Array) -> Array:
    slots = np.empty(ranks.shape, np.int64)
    for seed, tree in enumerate(trees):
        for index, rank in enumerate(ranks[seed]):
            node = tree[0].child[_LEFT]
            while True:
                larger = tree[tree[node].child[_LEFT]].size
                if rank == larger:
                    break
                if rank < larger:
                    node = tree[node].child[_LEFT]
                else:
                    node = tree[node].child[_RIGHT]
                    rank -= larger + 1
            slots[seed, index] = node - 1
    return slots


@jit
def _insert(tree: Array, node: int) -> None:
    parent, side = 0, _LEFT
    while tree[parent].child[side] != 0:
        parent = tree[parent].child[side]
        tree[parent].size += 1
        side = _LEFT if tree[node].key >= tree[parent].key else _RIGHT
    _link(tree, parent, side, node)
    tree[node].size = 1
    while tree[node].parent != 0 and _height(node) > _height(tree[node].parent):
        _rotate_up(tree, node)


@jit
def _remove(tree: Array, node: int) -> None:
    while tree[node].size > 1:
        left, right = tree[node].child
        _rotate_up(tree, left if _height(left) > _height(right) else right)
    above = tree[node].parent
    tree[above].child[_side(tree, node)] = 0
    while above != 0:
        tree[above].size -= 1
        above = tree[above].parent


@jit
def _rotate_up(tree: Array, node: int) -> None:
    parent, side = tree[node].parent, _side(tree, node)
    _link(tree, tree[parent].parent, _side(tree, parent), node)
    _link(tree, parent, side, tree[node].child[1 - side])
    _link(tree, node, 1 - side, parent)
    tree[node].size = tree[parent].size
    tree[parent].size = 1 + tree[tree[parent].child[_LEFT]].size + tree[tree[parent].child[_RIGHT]].size


@jit
def _link(tree: Array, parent: int, side: int, child: int) -> None:
    tree[parent].child[side] = child
    tree[child].parent = parent


@jit
def _side(tree: Array, node: int) -> int:
    return _LEFT if tree[tree[node].parent].child[_LEFT] == node else _RIGHT


@jit
def _height(node: int) -> np.uint64:
    """A fixed pseudo-random number, 0 only for node 0. Higher nodes sit above lower ones, which balances."""
    mixed = np.uint64(node) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
