"""What the fork server loads once, and each job would otherwise load anew."""

import gc

from numba.core.registry import cpu_target

from rlx.config.catalog import Catalog
from rlx.core.imports import import_named
from rlx.envs.adapters import gym  # noqa: F401
from rlx.sweep import local  # noqa: F401

for target in Catalog().targets("algo"):
    import_named("algo._target_", target)
cpu_target.target_context.refresh()  # Numba does this at its first call, even of cached code.
gc.freeze()
