"""What every workload shares: a contender's setting, and the timing of rlx and of Stable-Baselines3's interface."""

import csv
import math
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SB3 = "Stable-Baselines3"


@dataclass(frozen=True)
class Setting:
    contender: str
    threads: int
    envs: int
    processes: int = 1
    seeds: int = 1  # In each process.
    subprocesses: bool = False  # For the environments.

    def __str__(self) -> str:
        shares = f"{self.processes} processes of {self.seeds} seed(s), " * (self.processes > 1)
        return f"{shares}{self.threads} thread(s), {self.envs} env(s)" + ", in subprocesses" * self.subprocesses


@dataclass(frozen=True, kw_only=True)
class Workload:
    peers: tuple[str, ...] = (SB3,)
    variants: tuple[str, ...]  # Of rlx, as overrides.
    seeds: int = 1  # For every contender to train, on all the cores.
    game: str | None = None
    env_id: str = "CartPole-v1"  # Where there is no game.
    warm_up: int  # Steps before the clock starts.
    timed: int
    env_counts: tuple[int, ...]
    threads: int | None = None  # None tries several counts.
    device: str = "cpu"

    def overrides(self) -> dict[str, Any]:
        return {"env": "atari", "env.game": self.game} if self.game else {"env": "cartpole"}

    def lines(self, setting: Setting) -> list[str]:
        """These runs are short, so they ask to compile as a run of the usual length would."""
        overrides = {"device": self.device, "compile": True, "threads": setting.threads, "seeds": setting.seeds}
        overrides |= {"env.num_envs": setting.envs} | self.overrides()
        return [f"{key}={value}".replace(" ", "") for key, value in overrides.items()] + setting.contender.split()

    def time_rlx(self, setting: Setting) -> float:
        """A whole run with its logs on, timed by the clock in its own metrics."""
        import rlx

        end, log_every = self.warm_up + self.timed, min(math.gcd(self.warm_up, self.timed), 1_000_000)
        watching = f"steps={end} log.every={log_every} eval.every=0 eval.episodes=1 eval.max_steps=1".split()
        with tempfile.TemporaryDirectory() as folder:
            result = rlx.train(*self.lines(setting), *watching, f"run_dir={folder}", quiet=True)
            with Path(folder, "seed_0", "metrics.csv").open() as file:
                clock = {int(r["step"]): float(r["value"]) for r in csv.DictReader(file) if r["tag"] == "perf/seconds"}
        return len(result.summaries) * self.timed / (clock[end] - clock[self.warm_up])

    def time_peer(self, setting: Setting) -> float:
        """With no logging at all."""
        import torch
        from stable_baselines3.common.env_util import make_atari_env, make_vec_env
        from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

        torch.set_num_threads(setting.threads)
        if self.game:
            name = f"ale_py:{self.game.title().replace('_', '')}NoFrameskip-v4"
            kind = SubprocVecEnv if setting.subprocesses else DummyVecEnv
            options = {"terminal_on_life_loss": False}
            envs = VecFrameStack(make_atari_env(name, setting.envs, vec_env_cls=kind, wrapper_kwargs=options), 4)
        else:
            envs = make_vec_env(self.env_id, setting.envs)
        model = self.peer_model(setting.contender, "CnnPolicy" if self.game else "MlpPolicy", envs)
        model.learn(self.warm_up)
        start = time.perf_counter()
        model.learn(self.timed, reset_num_timesteps=False)
        seconds = time.perf_counter() - start
        assert model.num_timesteps == self.warm_up + self.timed
        envs.close()
        return self.timed / seconds

    def peer_model(self, peer: str, policy: str, envs: Any) -> Any:
        raise NotImplementedError
