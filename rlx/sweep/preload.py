"""What the fork server loads once, and each job would otherwise load anew. It runs no job's code."""

import gc

import gymnasium.envs.classic_control
import gymnasium.envs.toy_text  # noqa: F401
import torch.nested._internal.nested_tensor  # noqa: F401  Torch imports it as the first tape is recorded.
from numba.core.registry import cpu_target
from omegaconf import MISSING
from PIL import Image

from rlx.config.catalog import Catalog
from rlx.core.imports import import_named
from rlx.envs.adapters import gym  # noqa: F401
from rlx.run.storage.folder import _versions
from rlx.sweep import local  # noqa: F401

for group in ("algo", "network", "replay"):
    for target in Catalog().targets(group) - {MISSING}:
        import_named(f"{group}._target_", target)
cpu_target.target_context.refresh()  # Numba does this at its first call, even of cached code.
Image.preinit()
_versions()
gc.freeze()
