"""PPO's steps per second on a slow environment: with env.workers=auto, with one, and with SubprocVecEnv.

Both libraries get 8 copies, rollouts of 512 steps, 4 epochs of 4 batches, and two 64-unit layers. The first rollout,
which starts the processes, is not timed. A figure is the median of three rounds. It needs the bench extra.

    python scripts/benchmark_workers.py [ID ...]
"""

import sys
import time
from functools import partial
from statistics import median
from typing import Any

import gymnasium

COPIES, ROLLOUT, EPOCHS, BATCH, SECONDS, ROUNDS = 8, 512, 4, 128, 2, 3
BUSY = "__main__:Busy"


class Busy(gymnasium.Wrapper[Any, Any, Any, Any]):
    """CartPole, with about a millisecond of arithmetic in each step."""

    def __init__(self) -> None:
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action: Any) -> Any:
        sum(number * number for number in range(25_000))
        return self.env.step(action)


def rate(train_one_rollout: Any) -> float:
    train_one_rollout()
    start, rollouts = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < SECONDS:
        train_one_rollout()
        rollouts += 1
    return rollouts * ROLLOUT / seconds


def rlx_rate(name: str, workers: int | str) -> float:
    from rlx.config.compose import compose
    from rlx.config.validate import check_config
    from rlx.run.build import build
    from rlx.run.process_state import ProcessState

    settings = {"env.id": name, "env.workers": workers, "env.num_envs": COPIES, "network.hidden": "[64,64]"}
    settings |= {"algo.train_every": ROLLOUT, "algo.epochs": EPOCHS, "algo.batch_size": BATCH}
    overrides = ["algo=ppo", "env=gym", "device=cpu", *(f"{key}={value}" for key, value in settings.items())]
    parts = build(check_config(compose(overrides)))
    algorithm = parts.algorithm

    def train_one_rollout() -> None:
        until = algorithm.steps + ROLLOUT
        while algorithm.steps < until:
            algorithm.iterate(until)

    with ProcessState(parts.config), algorithm:
        return rate(train_one_rollout)


def sb3_rate(name: str) -> float:
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import SubprocVecEnv

    torch.set_num_threads(1)
    # Forking spares each of its processes the import of torch, which is not timed anyway.
    envs = SubprocVecEnv([Busy if name == BUSY else partial(gymnasium.make, name)] * COPIES, start_method="fork")
    try:
        model = PPO("MlpPolicy", envs, n_steps=ROLLOUT // COPIES, n_epochs=EPOCHS, batch_size=BATCH, device="cpu")
        return rate(lambda: model.learn(ROLLOUT, reset_num_timesteps=False))
    finally:
        envs.close()


if __name__ == "__main__":
    print(
        "| Environment | One worker | auto | SubprocVecEnv | Times one | Times SubprocVecEnv |\n|---"
        + "|---:" * 5
        + "|"
    )
    for name in sys.argv[1:] or [BUSY, "BipedalWalker-v3"]:
        rounds = [(sb3_rate(name), rlx_rate(name, 1), rlx_rate(name, "auto")) for _ in range(ROUNDS)]
        peer, one, auto = map(median, zip(*rounds, strict=True))
        print(f"| {name} | {one:,.0f} | {auto:,.0f} | {peer:,.0f} | {auto / one:.2f} | {auto / peer:.2f} |", flush=True)
