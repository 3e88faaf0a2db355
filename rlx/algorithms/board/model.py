"""A board network for each seed: what it says of positions, and the step that fits it to them."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from rlx.algorithms.base import diverged
from rlx.backend.adam import StackedAdam
from rlx.backend.stacked_module import StackedModule
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.games.boards import Boards, play_out
from rlx.replay.rollout import Columns
from rlx.rules.policy_gradient import Categorical

_ROWS_AT_ONCE = 128  # More would fall out of the processor's cache.


@dataclass(frozen=True)
class Predictor:
    """One seed's network. It sees each board turned at random, so that its errors differ between games."""

    network: nn.Module
    device: torch.device
    temperature: float = 1.0

    def outputs(self, planes: Array) -> Array:
        if self.network.training:
            self.network.eval()
        with torch.inference_mode():
            pieces = torch.as_tensor(planes, device=self.device).split(_ROWS_AT_ONCE)
            return np.concatenate([self.network(piece).numpy(force=True) for piece in pieces])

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
        "weight": np.full(len(boards), 1 / len(boards), np.float32),
    }


class BoardModel(Stateful):
    saved = ("network", "_learner", "_sums", "_summed")

    def __init__(self, network: StackedModule, max_grad_norm: float | None, *, policy: bool, value: bool) -> None:
        self.network, self._fits = network, {"train/policy_loss": policy, "train/value_loss": value}
        self._learner = StackedAdam(network, eps=1e-8, max_grad_norm=max_grad_norm)
        self._sums = np.zeros((len(network.modules), 2))
        self._summed = 0

    def predictor(self, seed_index: int, temperature: float = 1.0) -> Predictor:
        return Predictor(self.network.modules[seed_index], self.network.weights.device, temperature)

    def step(self, batches: list[Columns], lr: float) -> None:
        """On one batch from `as_examples` for each seed, all of one length."""
        self._learner.set_lr(lr)
        for start in range(0, len(batches[0]["weight"]), _ROWS_AT_ONCE):
            planes, legal, moves, result, weight = (
                torch.as_tensor(np.stack([batch[name][start : start + _ROWS_AT_ONCE] for batch in batches])).to(
                    self.network.weights.device
                )
                for name in ("planes", "action_mask", "moves", "result", "weight")
            )
            outputs = self.network(planes, training=True)
            policy_loss = -(moves * Categorical(outputs[..., :-1], legal).log_p).sum(-1)
            losses = torch.stack([policy_loss, (outputs[..., -1] - result).square()], dim=-1)
            self._learner.accumulate(losses[..., list(self._fits.values())].sum(-1), weight)
            self._sums += (losses.detach() * weight[..., None]).sum(1).numpy(force=True)
        self._learner.step_on_total()
        self._summed += 1

    def report(self) -> dict[str, Array]:
        if not self._summed:
            return {}
        means = {
            tag: sums / self._summed for tag, sums in zip(self._fits, self._sums.T, strict=True) if self._fits[tag]
        }
        self._sums[:], self._summed = 0, 0
        return means | {"train/loss": np.sum(list(means.values()), axis=0)}

    def faults(self) -> dict[int, str]:
        return diverged(self._sums)
