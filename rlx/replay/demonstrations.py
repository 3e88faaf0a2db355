"""An expert's transitions, which never change and which all seeds share."""

import copy
import dataclasses

from rlx.core.state import Stateful
from rlx.core.streams import Streams
from rlx.envs.collector import Step
from rlx.envs.datasets import Dataset
from rlx.envs.rewards import RewardRule
from rlx.replay.buffer import Batch, ReplaySpec
from rlx.replay.uniform import UniformReplay


class Demonstrations(Stateful):
    saved = ("_streams",)

    def __init__(self, dataset: Dataset, spec: ReplaySpec, rewards: RewardRule) -> None:
        one_copy = copy.copy(spec.task)
        one_copy.num_envs = 1
        size = sum(len(episode.actions) for episode in dataset.episodes)
        alone = dataclasses.replace(spec, task=one_copy, seeds=[0], mask_probability=1, device=None)
        self._replay = UniformReplay(alone, capacity=max(size, spec.n_step))
        for episode in dataset.episodes:
            steps = episode.steps(rewards, spec.gamma)
            for time in range(len(episode.actions)):
                self._replay.add(Step(*(x if x is None else x[time : time + 1] for x in steps)))  # type: ignore[arg-type]
        self._streams = Streams(spec.seeds, "demonstrations")

    def sample(self) -> Batch:
        return self._replay.read(self._streams.integers(self._replay.spec.batch_size, below=len(self._replay)))
