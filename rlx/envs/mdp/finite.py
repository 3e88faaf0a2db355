"""Environments that are nothing but their model."""

import numpy as np
from gymnasium import spaces

from rlx.core.errors import UsageError
from rlx.core.types import Array
from rlx.envs.mdp.grid_picture import LARGEST_RENDERED, draw_grid
from rlx.envs.mdp.model import Model
from rlx.envs.mdp.sampling import ModelSimulator
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import RenderedSimulator, Simulator, Task


class FiniteTask(Task):
    model: Model

    def __init__(self, name: str, model: Model, num_envs: int, time_limit: int | None) -> None:
        self.name, self.model, self.num_envs, self.time_limit = name, model, num_envs, time_limit
        self.observations = ObservationFormat(spaces.Discrete(model.states))
        self.action_space = spaces.Discrete(model.actions)
        self.has_action_masks = not model.action_mask.all()

    @property
    def is_its_model(self) -> bool:
        return True

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        return ModelSimulator(self.model, copies, has_action_masks=self.has_action_masks)

    def rendered_simulator(self) -> RenderedSimulator:
        if self.model.grid is None or max(self.model.grid[:2]) > LARGEST_RENDERED:
            raise UsageError(f"{self.name} is no grid of up to {LARGEST_RENDERED} cells a side, so there is no video.")
        return _RenderedGrid(self)


class _RenderedGrid(ModelSimulator, RenderedSimulator):
    frames_per_second = 4

    def __init__(self, task: FiniteTask) -> None:
        super().__init__(task.model, 1, has_action_masks=task.has_action_masks)
        self._model = task.model

    def picture(self) -> Array:
        assert self._model.grid
        is_here = np.arange(self._model.states) == self.observation[0, 0]
        return np.asarray(draw_grid(self._model.grid, is_here.astype(float), self._model.is_final & ~is_here))
