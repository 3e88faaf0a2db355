"""What the fork server loads once, and each job would otherwise load anew."""

import gc

from numba.core.registry import cpu_target

from rlx.algorithms import dqn, on_policy, tabular  # noqa: F401
from rlx.envs import gym  # noqa: F401
from rlx.sweep import local  # noqa: F401

cpu_target.target_context.refresh()  # Numba does this at its first call, even of cached code.
gc.freeze()
