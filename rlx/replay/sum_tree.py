"""Draws slots in proportion to their masses, in logarithmic time."""

import numpy as np

from rlx.core.compiled import jit
from rlx.core.state import Stateful
from rlx.core.types import Array


class SumTree(Stateful):
    """One tree for each seed. Node i is the sum of nodes 2i and 2i + 1, and slot s is node capacity + s."""

    saved = ("nodes",)
    BYTES_PER_SLOT = 16

    def __init__(self, seeds: int, capacity: int) -> None:
        self.nodes = np.zeros((seeds, 2 * capacity))

    def assign(self, slots: Array, masses: Array) -> None:
        _assign(self.nodes, slots, masses)

    def find(self, quantiles: Array) -> tuple[Array, Array]:
        """The slots at these fractions of the total mass, and their masses. No slot is an empty one."""
        return _find(self.nodes, quantiles)


@jit
def _assign(trees: Array, slots: Array, masses: Array) -> None:
    for seed, tree in enumerate(trees):
        for index, slot in enumerate(slots[seed]):
            node = len(tree) // 2 + slot
            tree[node] = masses[seed, index]
            while node > 1:
                node //= 2
                # Summed anew, since adding the change would let rounding errors pile up.
                tree[node] = tree[2 * node] + tree[2 * node + 1]


@jit
def _find(trees: Array, quantiles: Array) -> tuple[Array, Array]:
    slots = np.empty(quantiles.shape, np.int64)
    masses = np.empty(quantiles.shape)
    for seed, tree in enumerate(trees):
        capacity = len(tree) // 2
        for index, quantile in enumerate(quantiles[seed]):
            node, remaining = 1, quantile * tree[1]
            while node < capacity:
                node *= 2
                if remaining >= tree[node] and tree[node + 1] > 0:
                    remaining -= tree[node]
                    node += 1
            slots[seed, index] = node - capacity
            masses[seed, index] = tree[node]
    return slots, masses
