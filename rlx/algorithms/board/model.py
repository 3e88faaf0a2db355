"""A board network for each seed: what it says of positions, and the step that fits it to them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from rlx.backend import Adam, Backend, Loss, Networks
from rlx.backend.stacked_module import StackedModule
from rlx.core.types import Array
from rlx.games.boards import Boards, play_out
from rlx.replay.rollout import Columns
from rlx.rules.policy_gradient import Categorical

_ROWS_AT_ONCE = 128  # More would fall out of the processor's cache.


@dataclass(frozen=True)
class Predictor:
    """One seed's network. It sees each board turned at random, so that its errors differ between games."""

    stack: StackedModule
    seed_index: int
    temperature: float = 1.0

    def outputs(self, planes: Array) -> Array:
        network = self.stack.modules[self.seed_index]
        with torch.no_grad() if self.stack.is_users else torch.inference_mode():
            pieces = torch.as_tensor(planes, device=self.stack.weights.device).split(_ROWS_AT_ONCE)
            outputs = np.concatenate([network(piece).numpy(force=True) for piece in pieces])
            self.stack.settle(self.seed_index)
        return outputs

    def __call__(self, boards: Boards) -> tuple[Array, Array]:
        """The odds of each sensible move, and the value for the side to move."""
        game = boards.game
        symmetry = (boards.uniform() * len(game.symmetries)).astype(np.int64)
        outputs = np.nan_to_num(self.outputs(boards.planes(symmetry)), nan=0, posinf=0, neginf=0)
        logits = np.empty((len(boards), game.actions), np.float32)
        np.put_along_axis(logits, game.turned_actions[symmetry], outputs[:, :-1], axis=1)
        logits[~boards.sensible()] = -np.inf
        return np.exp((logits - logits.max(axis=1, keepdims=True)) / self.temperature), outputs[:, -1]

    def move(self, boards: Boards) -> Array:
        """As a player, with no search."""
        return boards.sample(self(boards)[0])

    def finish(self, boards: Boards) -> Array:
        """As a rollout policy."""
        colours = boards.get("to_play")
        play_out(boards, self.move)
        return boards.results_for(colours)


def as_examples(boards: Boards, random: np.random.Generator, moves: Array, results: Array) -> Columns:
    """Each is turned at random. `moves`, shaped [boards, actions], says how far to raise each log-probability."""
    symmetry = random.integers(len(boards.game.symmetries), size=len(boards))
    turned = boards.game.turned_actions[symmetry]
    return {
        "planes": boards.planes(symmetry),
        "action_mask": np.take_along_axis(boards.sensible() | (moves != 0), turned, axis=1),
        "moves": np.take_along_axis(moves, turned, axis=1).astype(np.float32),
        "result": np.nan_to_num(results).astype(np.float32),
        "share": np.full(len(boards), 1 / len(boards), np.float32),
    }


class Examples(NamedTuple):
    planes: Any
    action_mask: Any
    moves: Any
    result: Any
    share: Any


class BoardModel:
    """It fits its policy, its value or both."""

    def __init__(
        self,
        backend: Backend,
        name: str,
        stack: StackedModule,
        max_grad_norm: float | None,
        *,
        policy: bool,
        value: bool,
    ) -> None:
        self.network, self._name, self._fits = stack, name, {"policy_loss": policy, "value_loss": value}
        self._update = backend.add_update(self.loss, trains=name, optimiser=Adam(0, max_grad_norm=max_grad_norm))

    def loss(self, networks: Networks, batch: Examples) -> Loss:
        outputs = getattr(networks, self._name)(batch.planes)
        terms = {
            "policy_loss": -(batch.moves * Categorical(outputs[:, :-1], batch.action_mask).log_p).sum(-1),
            "value_loss": (outputs[:, -1] - batch.result).square(),
        }
        fitted: dict[str, Any] = {name: term for name, term in terms.items() if self._fits[name]}
        loss = Loss(torch.stack(list(fitted.values())).sum(0), **fitted)
        loss.shares = batch.share
        return loss

    def predictor(self, seed_index: int, temperature: float = 1.0) -> Predictor:
        return Predictor(self.network, seed_index, temperature)

    def step(self, batches: list[Columns], lr: float) -> None:
        """On one batch from `as_examples` for each seed, all of one length."""
        whole = [np.stack([batch[name] for batch in batches]) for name in Examples._fields]
        starts = range(0, len(batches[0]["share"]), _ROWS_AT_ONCE)
        self._update.lr = lr
        self._update.on_pieces([Examples._make(x[:, start : start + _ROWS_AT_ONCE] for x in whole)] for start in starts)

    def report(self) -> dict[str, Array]:
        return {f"train/{name}": means for name, means in self._update.report().items() if not np.isnan(means).all()}
