"""Behaviour cloning: fit a policy to recorded actions. It never sees a reward, and a step is one example."""

import numpy as np
import torch

from rlx.algorithms.base import Setup
from rlx.algorithms.policy_gradient.network import Design
from rlx.algorithms.policy_gradient.policy import Objective, PolicyAlgorithm, PolicyUpdate
from rlx.core.errors import UsageError
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams, stream
from rlx.core.types import Array, Count, Fraction, Metrics, Positive
from rlx.envs.datasets import DatasetName, Episode, load_dataset
from rlx.replay.rollout import Columns

_ROWS_AT_ONCE = 256


class BehaviorCloning(PolicyAlgorithm):
    """conf/algo/behavior_cloning.yaml explains each setting."""

    saved = ("steps", "update", "_streams")
    unit = "examples"
    gamma = 1.0

    def __init__(
        self,
        setup: Setup,
        *,
        dataset: DatasetName | None,
        held_out: Fraction,
        normalise_observations: bool,
        batch_size: Count,
        lr: Positive,
        lr_schedule: Schedule,
        adam_eps: Positive,
        max_grad_norm: Positive | None,
    ) -> None:
        if dataset is None:
            raise UsageError(
                "algo=behavior_cloning needs recorded play. Make some with rlx record, and set algo.dataset=FOLDER."
            )
        setup.refuse_replay("plays no episodes")
        design = Design(True, "none", False, normalise_observations)
        super().__init__(setup, PolicyUpdate(setup, design, Objective(), adam_eps, max_grad_norm))
        setup.refuse_large_batch(self.network, batch_size)
        self.stride, self._lr, self._lr_schedule = batch_size, lr, lr_schedule
        self._is_continuous = setup.task.is_continuous
        self._streams = Streams(setup.seeds, "examples")
        if not setup.trains:
            return

        # Steps of one episode are alike, so whole episodes are held out: the same ones for every seed.
        episodes = load_dataset(dataset, setup.task).episodes
        count = min(int(np.ceil(held_out * len(episodes))), len(episodes) - 1)
        shuffled = [episodes[index] for index in stream(0, "held out").permutation(len(episodes))]
        self._held_out, self._examples = _examples(shuffled[:count]), _examples(shuffled[count:])
        recorded = torch.as_tensor(self._examples["action"], device=setup.device)
        if self._is_continuous and np.dtype(setup.task.action_space.dtype).kind != "f":
            recorded = recorded + recorded.sign() / 2  # Such an action is truncated, so aim at the middle of its range.
        self._examples["action"] = self.update.template.actions.inverse(recorded).numpy(force=True)
        if self.update.scaling:
            self.update.scaling.add(self._examples["observation"][None])

    def iterate(self, until: int) -> None:
        self.update.learner.set_lr(self._lr * self._lr_schedule(self.steps))
        chosen = self._streams.integers(self.stride, below=len(self._examples["action"]))
        ones = np.ones(chosen.shape, np.float32)
        batch = {name: column[chosen] for name, column in self._examples.items()}
        self.update.step(batch | {"advantage": ones, "weight": ones / self.stride})
        self.steps += self.stride

    def assess(self) -> dict[str, Array]:
        if not self._held_out:
            return {}
        count, total = len(self._held_out["action"]), np.zeros(self._seeds)
        for start in range(0, count, _ROWS_AT_ONCE):
            rows = {
                name: np.concatenate([x[start : start + _ROWS_AT_ONCE]] * self._seeds)
                for name, x in self._held_out.items()
            }
            action, _ = self.act(rows["observation"], rows.get("action_mask"))
            scores = np.abs(action - rows["action"]).mean(axis=1) if self._is_continuous else action == rows["action"]
            total += scores.reshape(self._seeds, -1).sum(axis=1)
        return {"eval/action_error" if self._is_continuous else "eval/accuracy": total / count}

    def report(self) -> Metrics:
        return {**super().report(), "train/lr": self._lr * self._lr_schedule(self.steps)}

    def update_cost(self) -> int:
        return self.network.weights.numel() * self.stride


def _examples(episodes: list[Episode]) -> Columns:
    if not episodes:
        return {}
    columns = {
        "observation": [episode.observations[:-1] for episode in episodes],
        "action": [episode.actions for episode in episodes],
        "action_mask": [episode.action_mask[:-1] for episode in episodes if episode.action_mask is not None],
    }
    return {name: np.concatenate(parts) for name, parts in columns.items() if parts}
