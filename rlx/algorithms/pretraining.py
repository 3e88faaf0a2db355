"""Off-policy learning that starts from an expert's transitions, and returns to them now and then."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from rlx.algorithms.off_policy import OffPolicy
from rlx.envs.datasets import Dataset, load_dataset
from rlx.replay.buffer import Batch
from rlx.replay.demonstrations import Demonstrations


class Pretraining(OffPolicy):
    """A subclass calls `_use_demonstrations` in its constructor. Pretraining uses none of the budget."""

    saved: ClassVar[tuple[str, ...]] = ("_expert", "_pretrained")

    def _use_demonstrations(self, dataset: str | None, pretrain_updates: int, expert_every: int) -> Dataset | None:
        """Returns the data set, where it has been read."""
        setup = self.setup
        recorded = load_dataset(dataset, setup.task) if dataset and setup.trains else None
        self._expert = Demonstrations(recorded, self.replay.spec, setup.rewards) if recorded else None
        self._pretrain_updates, self._pretrained = pretrain_updates if dataset else 0, 0
        self._expert_every = expert_every
        return recorded

    @abstractmethod
    def _learn_from_expert(self, batch: Batch) -> None:
        """Its actions are in the environment's units."""

    def iterate(self, until: int) -> None:
        if self._pretrained < self._pretrain_updates:
            self._pretrain()
        else:
            self._play_and_learn()

    def _pretrain(self) -> None:
        assert self._expert
        self._learn_from_expert(self._expert.sample())
        self._pretrained += 1

    def _revisit_expert(self, due: Iterable[int]) -> None:
        """`due` has the step of each update that was just made on the agent's own play."""
        if self._expert and self._expert_every:
            for step in due:
                if step // self._train_every % self._expert_every == 0:
                    self._learn_from_expert(self._expert.sample())
