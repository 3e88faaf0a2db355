"""Behaviour cloning: fit a policy to recorded actions. It never sees a reward, and a step is one example."""

import numpy as np
import torch
from gymnasium import spaces

from rlx.algorithms.base import Setup
from rlx.algorithms.deep import DeepAlgorithm
from rlx.algorithms.policy_gradient.batches import Experience, as_batch
from rlx.algorithms.policy_gradient.model import Model
from rlx.algorithms.policy_gradient.network import Design, policy_choice
from rlx.algorithms.policy_gradient.reinforce import reinforce_loss
from rlx.backend import Adam, Loss, Networks
from rlx.core.errors import UsageError
from rlx.core.schedules import Schedule
from rlx.core.streams import Streams, stream
from rlx.core.types import Array, Count, Fraction, Positive
from rlx.envs.datasets import DatasetName, Episode, load_dataset
from rlx.replay.rollout import Columns

_ROWS_AT_ONCE = 256


class BehaviorCloning(DeepAlgorithm):
    """conf/algo/behavior_cloning.yaml explains each setting."""

    saved = ("_model", "_streams")
    unit = "examples"
    gamma = 1.0
    predicts_values = False
    best_action = staticmethod(policy_choice)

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
        setup.task.factor_actions()
        super().__init__(setup)
        self._model = Model(setup, self.backend, "actor_critic", Design(True, "none", False, normalise_observations))
        self.draw_noise = self._model.actions.draw_noise
        optimiser = Adam(lr, lr_schedule, adam_eps, max_grad_norm)
        self._update = self.backend.add_update(self.loss, trains="actor_critic", optimiser=optimiser)
        setup.refuse_large_batch(self._model.stack, batch_size)
        self.stride, self._seeds = batch_size, len(setup.seeds)
        form = setup.task.action_format
        self._choices, self._size = form.choices, form.size
        self._streams = Streams(setup.seeds, "examples")
        if not setup.trains:
            return

        # Steps of one episode are alike, so whole episodes are held out: the same ones for every seed.
        episodes = load_dataset(dataset, setup.task).episodes
        count = min(int(np.ceil(held_out * len(episodes))), len(episodes) - 1)
        shuffled = [episodes[index] for index in stream(0, "held out").permutation(len(episodes))]
        self._held_out, self._examples = _examples(shuffled[:count]), _examples(shuffled[count:])
        recorded = torch.as_tensor(self._examples["action"], device=setup.device)
        for part, columns in zip(form.parts, form.columns, strict=True):
            if isinstance(part.space, spaces.Box) and np.dtype(part.space.dtype).kind != "f":
                recorded[:, columns] += recorded[:, columns].sign() / 2  # It is truncated, so aim at the middle.
        self._examples["action"] = self._model.actions.inverse(recorded).numpy(force=True)
        if self._model.scaling:
            self._model.scaling.add(self._examples["observation"][None])

    def loss(self, networks: Networks, batch: Experience) -> Loss:
        """With an advantage of 1 for every example, this is the negative log-likelihood."""
        return reinforce_loss(networks.actor_critic, batch)

    def iterate(self, until: int) -> None:
        chosen = self._streams.integers(self.stride, below=len(self._examples["action"]))
        batch, _ = as_batch(self._examples, chosen)
        self._update(batch._replace(advantage=np.ones(chosen.shape, np.float32)))
        self.steps += self.stride

    def assess(self) -> dict[str, Array]:
        if not self._held_out:
            return {}
        count, total = len(self._held_out["action"]), np.zeros((self._seeds, self._size))
        for start in range(0, count, _ROWS_AT_ONCE):
            rows = {
                name: np.concatenate([x[start : start + _ROWS_AT_ONCE]] * self._seeds)
                for name, x in self._held_out.items()
            }
            action, _ = self.act(rows["observation"], rows.get("action_mask"))
            errors = np.abs(action - rows["action"]).reshape(self._seeds, -1, self._size)
            total += np.where(np.arange(self._size) < self._choices, errors == 0, errors).sum(axis=1)
        scores = zip(("eval/accuracy", "eval/action_error"), np.split(total / count, [self._choices], 1), strict=True)
        return {tag: own.mean(axis=1) for tag, own in scores if own.size}

    def update_cost(self) -> int:
        return self._weight_count() * self.stride


def _examples(episodes: list[Episode]) -> Columns:
    if not episodes:
        return {}
    columns = {
        "observation": [episode.observations[:-1] for episode in episodes],
        "action": [episode.actions for episode in episodes],
        "action_mask": [episode.action_mask[:-1] for episode in episodes if episode.action_mask is not None],
    }
    return {name: np.concatenate(parts) for name, parts in columns.items() if parts}
