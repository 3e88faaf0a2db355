"""Cuts on-policy experience into the batches that a loss is given."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple, Never

import numpy as np

from rlx.backend.loss import no_such_field
from rlx.core.streams import Streams
from rlx.core.types import Array
from rlx.networks.sequences import Sequences
from rlx.replay.rollout import Columns

ROWS_AT_ONCE = 512


class Experience(NamedTuple):
    """One seed's batch, as tensors. A field that the method has no use for is None."""

    observation: Any  # For a network with memory, `Sequences` of them.
    action_mask: Any
    action: Any
    log_prob: Any  # Of the action, under the policy that took it.
    advantage: Any  # What multiplies ∇ log π.
    target: Any  # The critic's.

    def __getattr__(self, name: str) -> Never:
        no_such_field(self, name)


Batch = tuple[Experience, Array | None]  # With each row's share of the loss, where those are not equal.


def as_batch(rows: Columns, chosen: Array | None = None) -> Batch:
    """From columns shaped [seeds, rows, ...], or [rows, ...] with each seed's `chosen` rows.

    Rows that are not `present` count for nothing.
    """
    if chosen is not None:
        rows = {name: column.take(chosen, axis=0) for name, column in rows.items()}
    experience = Experience._make(map(rows.get, Experience._fields))
    if (present := rows.get("present")) is None:
        return experience, rows.get("share")
    return experience, (present / present.sum(axis=1, keepdims=True).clip(min=1)).astype(np.float32)


@dataclass(frozen=True)
class Batching:
    epochs: int
    batch_size: int | None
    sequence_length: int

    def __call__(self, rows: Columns, copies: int, streams: Streams) -> Iterator[Batch]:
        """So many passes over a rollout, which is shuffled if it is cut up. The orders are drawn at once."""
        if "state" in rows:
            return sequence_batches(rows, copies, self.sequence_length, self.epochs, self.batch_size, streams)
        return minibatches(rows, self.epochs, self.batch_size, streams)


def minibatches(rows: Columns, epochs: int, batch_size: int | None, streams: Streams) -> Iterator[Batch]:
    seeds, count = rows["action"].shape[:2]
    if batch_size is None or batch_size >= count:
        return repeat(as_batch(rows), epochs)
    orders = [streams.uniform(count).argsort(axis=1) + count * np.arange(seeds)[:, None] for _ in range(epochs)]
    flat = {name: column.reshape(-1, *column.shape[2:]) for name, column in rows.items()}
    parts = -(-count // batch_size)
    return (as_batch(flat, chosen) for order in orders for chosen in np.array_split(order, parts, axis=1))


def sequence_batches(
    rows: Columns, copies: int, longest: int, epochs: int, batch_size: int | None, streams: Streams
) -> Iterator[Batch]:
    """For a network with memory, each copy's steps are cut into sequences, and those are shuffled.

    `rows` are by time and then by copy. Each has the `state` before it, and whether it is an episode's `first`.
    """
    seeds, count = rows["action"].shape[:2]
    steps, batch_size = count // copies, min(batch_size or count, count)
    pieces = -(-steps // min(longest, batch_size))
    length = -(-steps // pieces)
    # [length, sequences]. Where the pieces are not equal, the last ones run past the end.
    numbers = np.arange(pieces * length * copies).reshape(pieces, length, copies).swapaxes(0, 1).reshape(length, -1)
    flat = {name: column.reshape(-1, *column.shape[2:]) for name, column in rows.items()}
    state, first = flat.pop("state"), flat.pop("first")

    def batch_of(sequences: Array) -> Batch:
        own = numbers[:, sequences].swapaxes(0, 1).reshape(seeds, -1)
        chosen = own % count + count * np.arange(seeds)[:, None]
        taken = {name: column.take(chosen, axis=0) for name, column in flat.items()}
        if numbers.size > count:
            taken["present"] = (own < count) & taken.get("present", True)
        experience, shares = as_batch(taken)
        start = state[chosen[:, : sequences.shape[1]]]
        return experience._replace(observation=Sequences(experience.observation, start, first[chosen])), shares

    total, parts = numbers.shape[1], min(-(-count // batch_size), numbers.shape[1])
    if parts == 1:
        return repeat(batch_of(np.tile(np.arange(total), (seeds, 1))), epochs)
    orders = [streams.uniform(total).argsort(axis=1) for _ in range(epochs)]
    return (batch_of(chosen) for order in orders for chosen in np.array_split(order, parts, axis=1))


def even_pieces(batches: list[Columns], size: int = ROWS_AT_ONCE) -> Iterator[Batch]:
    """From a batch of any length for each seed, pieces of one shape. A seed that has run out has rows of no share."""
    lengths = [len(batch["share"]) for batch in batches]
    filler = batches[int(np.argmax(lengths))]
    sources = [batch if length else filler for batch, length in zip(batches, lengths, strict=True)]
    for start in range(0, max(lengths), size):
        rows = np.arange(start, start + size)
        piece = {
            name: np.stack([source[name].take(rows % len(source[name]), axis=0) for source in sources])
            for name in (*Experience._fields, "share")
            if name in filler
        }
        yield as_batch(piece | {"share": (piece["share"] * (rows < np.array(lengths)[:, None])).astype(np.float32)})
