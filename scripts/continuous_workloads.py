"""SAC's workloads. Every contender updates twin critics, the actor, the temperature and the targets at each step."""

import ctypes
import os
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peers import CAPACITY, LEARNING_RATE
from timing import SB3, Setting, Workload


@dataclass(frozen=True, kw_only=True)
class SoftActorCritic(Workload):
    peers: tuple[str, ...] = (SB3, "SBX", "RLtools")
    variants: tuple[str, ...] = ("algo=sac",)
    width: int  # Of two hidden layers.
    batch_size: int
    filling: int = 256  # The steps of the warm-up before learning starts.

    def overrides(self) -> dict[str, Any]:
        return {
            "env": "gym",
            "env.id": self.env_id,
            "network.hidden": [self.width] * 2,
            "network.layer_norm": False,
            "replay.capacity": CAPACITY,
            "algo.batch_size": self.batch_size,
            "algo.train_every": 1,
            "algo.actor_every": 1,
            "algo.learning_starts": self.filling,
            "algo.lr": LEARNING_RATE,
            "algo.actor_lr": LEARNING_RATE,
            "algo.lr_schedule.end": 1,
            "algo.normalise_observations": False,
        }

    def time_peer(self, setting: Setting) -> float:
        return self._time_rltools(setting) if setting.contender == "RLtools" else super().time_peer(setting)

    def peer_model(self, peer: str, policy: str, envs: Any) -> Any:
        if peer == SB3:
            from stable_baselines3 import SAC
        else:
            from sbx import SAC

        return SAC(
            policy,
            envs,
            learning_rate=LEARNING_RATE,
            buffer_size=CAPACITY,
            learning_starts=self.filling,
            batch_size=self.batch_size,
            train_freq=1,
            gradient_steps=envs.num_envs,
            policy_kwargs={"net_arch": [self.width] * 2},
            device=self.device,
        )

    def _time_rltools(self, setting: Setting) -> float:
        """It has one environment, and no Python between updates but that one's step. The first call compiles it."""
        os.environ["MKL_NUM_THREADS"] = str(setting.threads)
        # Its module links to Python's shared library, which some builds keep where the loader does not look.
        for library in Path(sys.base_prefix, "lib").glob("libpython3.*.so.*"):
            ctypes.CDLL(str(library))
        import gymnasium
        import numpy as np
        import rltools

        def make_env() -> gymnasium.Env:
            env = gymnasium.make(self.env_id)
            is_unit = np.allclose([-env.action_space.low, env.action_space.high], 1)
            return env if is_unit else gymnasium.wrappers.RescaleAction(env, np.float32(-1), np.float32(1))

        state = rltools.SAC(
            make_env,
            interface_name=f"width_{self.width}",
            enable_evaluation=False,
            ACTOR_BATCH_SIZE=self.batch_size,
            CRITIC_BATCH_SIZE=self.batch_size,
            ACTOR_HIDDEN_DIM=self.width,
            CRITIC_HIDDEN_DIM=self.width,
            N_WARMUP_STEPS=self.filling,
            STEP_LIMIT=CAPACITY,
            OPTIMIZER_ALPHA=LEARNING_RATE,
        ).State(0)
        for steps in (self.warm_up, self.timed):
            start = time.perf_counter()
            for _ in range(steps):
                assert not state.step()
        return self.timed / (time.perf_counter() - start)


SAC_PENDULUM = SoftActorCritic(
    env_id="Pendulum-v1", width=64, batch_size=100, warm_up=512, timed=2_048, env_counts=(32,)
)
SAC_HALF_CHEETAH = SoftActorCritic(
    env_id="HalfCheetah-v5", width=256, batch_size=256, warm_up=320, timed=320, env_counts=(16,), threads=2
)
