"""Gymnasium's MuJoCo tasks."""

import logging
from functools import cache
from typing import Any

import gymnasium

from rlx.core.imports import import_extra
from rlx.envs.adapters.gym import GymTask

log = logging.getLogger(__name__)


class MujocoTask(GymTask):
    def _construct(self, render_mode: str | None = None) -> gymnasium.Env[Any, Any]:
        # Left to itself, MuJoCo prints each warning for each copy, and writes a log into the working directory.
        import_extra("mujoco", self.name, "mujoco").set_mju_user_warning(_warn_once)
        import_extra("imageio", self.name, "mujoco")
        return super()._construct(render_mode)


@cache
def _warn_once(message: str) -> None:
    if "is deprecated" not in message:  # Gymnasium's own models draw such warnings.
        log.warning(f"MuJoCo: {message}")
