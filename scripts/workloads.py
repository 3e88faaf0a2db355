"""The work that benchmark.py times, as rlx does it and as its peers do. Each returns steps per second.

Run with a workload's name and a setting as JSON, it prints that one measurement.
"""

import json
import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from continuous_workloads import SAC_HALF_CHEETAH, SAC_PENDULUM
from peers import CAPACITY, EPSILON, LEARNING_RATE, TARGET_EVERY, time_rejax_dqn, time_rejax_ppo, time_tianshou
from timing import SB3, Setting, Workload


@dataclass(frozen=True, kw_only=True)
class DeepQ(Workload):
    hidden: list[int]
    batch_size: int
    train_every: int = 4
    updates: int = 1
    filling: int  # The steps of the warm-up before learning starts.

    def overrides(self) -> dict[str, Any]:
        return super().overrides() | {
            "network.hidden": self.hidden,
            "network.layer_norm": False,
            "replay.capacity": CAPACITY,
            "algo.batch_size": self.batch_size,
            "algo.train_every": self.train_every,
            "algo.updates": self.updates,
            "algo.learning_starts": self.filling,
            "algo.target_every": TARGET_EVERY,
            "algo.loss": "huber",
            "algo.kappa": 1,
            "algo.max_grad_norm": 10,
            "algo.lr": LEARNING_RATE,
            "algo.lr_schedule.end": 1,
            "algo.epsilon.steps": self.filling,
            "algo.epsilon.end": EPSILON,
        }

    def time_peer(self, setting: Setting) -> float:
        if "=" in setting.contender:  # rlx itself, with other settings.
            return self.time_rlx(setting)
        if timer := {"Tianshou": time_tianshou, "rejax": time_rejax_dqn}.get(setting.contender):
            return timer(self, setting)
        return super().time_peer(setting)

    def peer_model(self, peer: str, policy: str, envs: Any) -> Any:
        """Stable-Baselines3's defaults are the Huber loss, Adam and clipping at 10. SBX does not clip."""
        if peer == SB3:
            from stable_baselines3 import DQN
        else:
            from sbx import DQN

        round_steps = max(self.train_every, envs.num_envs)
        return DQN(
            policy,
            envs,
            learning_rate=LEARNING_RATE,
            buffer_size=CAPACITY,
            learning_starts=self.filling,
            batch_size=self.batch_size,
            train_freq=round_steps // envs.num_envs,
            gradient_steps=self.updates * round_steps // self.train_every,
            target_update_interval=TARGET_EVERY,
            exploration_initial_eps=EPSILON,
            exploration_final_eps=EPSILON,
            policy_kwargs=None if self.game else {"net_arch": self.hidden},
            device=self.device,
        )


@dataclass(frozen=True, kw_only=True)
class OnPolicy(Workload):
    """Both have two 64-64 tanh networks for CartPole and one Nature torso for Atari. Neither normalises."""

    rollout: int
    epochs: int = 1
    batch_size: int | None = None  # With none, it is A2C.

    def overrides(self) -> dict[str, Any]:
        return super().overrides() | {
            "algo": "ppo" if self.batch_size else "a2c",
            "algo.train_every": self.rollout,
            "algo.epochs": self.epochs,
            "algo.batch_size": self.batch_size or "null",
            "algo.lr": LEARNING_RATE,
            "algo.entropy_bonus": 0.01,
            "algo.normalise_observations": False,
            "algo.normalise_returns": False,
        }

    def time_peer(self, setting: Setting) -> float:
        return time_rejax_ppo(self, setting) if setting.contender == "rejax" else super().time_peer(setting)

    def peer_model(self, peer: str, policy: str, envs: Any) -> Any:
        from stable_baselines3 import A2C, PPO

        if peer != SB3:
            from sbx import PPO

        shared = {"learning_rate": LEARNING_RATE, "n_steps": self.rollout // envs.num_envs, "ent_coef": 0.01}
        if self.batch_size:
            return PPO(policy, envs, **shared, batch_size=self.batch_size, n_epochs=self.epochs, device="cpu")
        return A2C(policy, envs, **shared, device="cpu")


@dataclass(frozen=True, kw_only=True)
class Recurrent(OnPolicy):
    """The actor and the critic each have an LSTM of 64, and then 64 tanh units."""

    def overrides(self) -> dict[str, Any]:
        return super().overrides() | {"env": "cartpole_no_velocity", "network": "lstm"}

    def peer_model(self, peer: str, policy: str, envs: Any) -> Any:
        from sb3_contrib import RecurrentPPO

        sizes = {"n_steps": self.rollout // envs.num_envs, "batch_size": self.batch_size, "n_epochs": self.epochs}
        network = {"lstm_hidden_size": 64, "net_arch": [64]}
        return RecurrentPPO(
            "MlpLstmPolicy", envs, LEARNING_RATE, **sizes, ent_coef=0.01, policy_kwargs=network, device="cpu"
        )


class Taxi(Workload):
    def overrides(self) -> dict[str, Any]:
        steady = {"algo.epsilon.start": EPSILON, "algo.epsilon.end": EPSILON, "algo.lr_schedule.end": 1}
        return {"env": "taxi", "algo.lr": 0.5, "algo.gamma": 0.99} | steady

    def time_peer(self, setting: Setting) -> float:
        import gymnasium
        import numpy as np

        env, generator, q, steps = gymnasium.make("Taxi-v4"), np.random.default_rng(0), np.zeros((500, 6)), 200_000
        state, start = env.reset(seed=0)[0], time.perf_counter()
        for _ in range(steps):
            action = generator.integers(6) if generator.random() < EPSILON else q[state].argmax()
            following, reward, terminated, truncated, _ = env.step(action)
            q[state, action] += 0.5 * (reward + (0 if terminated else 0.99 * q[following].max()) - q[state, action])
            state = env.reset()[0] if terminated or truncated else following
        return steps / (time.perf_counter() - start)


class FullReplay(Workload):
    """DQN on Pong with a million transitions stored: some real play, repeated. It needs 8 GB."""

    def time_rlx(self, setting: Setting) -> float:
        import numpy as np

        from rlx.config.compose import compose
        from rlx.config.validate import check_config
        from rlx.run.build import build
        from rlx.run.process_state import ProcessState

        parts = build(check_config(compose([*self.lines(setting), "replay.capacity=1e6", "algo.learning_starts=0"])))
        algorithm, replay, generator = parts.algorithm, parts.algorithm.replay, np.random.default_rng(0)
        with ProcessState(parts.config), algorithm:
            played = [algorithm.collector.step(generator.integers(6, size=setting.envs)) for _ in range(100)]
            for index in range(replay.capacity // setting.envs):
                replay.add(played[index % len(played)])
            if replay.prioritized:
                replay.reprioritize(np.arange(len(replay))[None], generator.exponential(size=(1, len(replay))))
            for end in (self.warm_up, self.warm_up + self.timed):
                start = time.perf_counter()
                while algorithm.steps < end:
                    algorithm.iterate(end)
            return self.timed / (time.perf_counter() - start)

    time_peer = time_rlx


@dataclass(frozen=True, kw_only=True)
class Search(Workload):
    """A step is a simulation with one random rollout. There is a search from each of a game's first positions."""

    board: str  # As OpenSpiel names it.
    opening: tuple[int, ...]

    def time_rlx(self, setting: Setting) -> float:
        from rlx.games.boards import Boards
        from rlx.games.game import CONNECT_FOUR, go
        from rlx.games.search.search import Effort, RolloutSearch

        board = Boards.new(CONNECT_FOUR if self.board == "connect_four" else go(9, 7.5), [0])
        search = RolloutSearch(board.game, Effort(self.timed))
        return self._rate(lambda: search(board), lambda action: board.play([action]))

    def time_peer(self, setting: Setting) -> float:
        import pyspiel

        game = pyspiel.load_game(self.board)
        bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(1, 0), 2, self.timed, 1_000, False, 0, False)
        state = game.new_initial_state()
        return self._rate(lambda: bot.step(state), state.apply_action)

    def _rate(self, search: Callable[[], object], play: Callable[[int], object]) -> float:
        search()
        start = time.perf_counter()
        for action in self.opening:
            search()
            play(action)
        return len(self.opening) * self.timed / (time.perf_counter() - start)


class Spread(Workload):
    """MAPPO with its default settings, beside `simple_spread` alone on random actions, with a process on each core."""

    def overrides(self) -> dict[str, Any]:
        return {"env": "simple_spread"}

    def time_peer(self, setting: Setting) -> float:
        with ProcessPoolExecutor(setting.threads) as pool:
            return sum(pool.map(_step_spread, [self.timed // setting.threads] * setting.threads))


def _step_spread(steps: int) -> float:
    from mpe2 import simple_spread_v4

    env = simple_spread_v4.parallel_env()
    actions = [{agent: random.randrange(5) for agent in env.possible_agents} for _ in range(steps)]
    env.reset(seed=0)
    start = time.perf_counter()
    for chosen in actions:
        env.step(chosen)
        if not env.agents:
            env.reset()
    return steps / (time.perf_counter() - start)


OWN_NETWORK = "network=custom network._target_=own_network:Plain"
SEEDS = ("seeds=1", "seeds=10")
CARTPOLE_A = DeepQ(
    peers=(SB3, "Tianshou", "SBX", "rejax"),
    variants=("algo=dqn",),
    hidden=[64, 64],
    batch_size=64,
    filling=1_024,
    warm_up=3_072,
    timed=16_384,
    env_counts=(256,),
)
SEARCH = {"peers": ("OpenSpiel",), "variants": ("search",), "warm_up": 0, "env_counts": (1,), "threads": 1}
PONG = DeepQ(
    variants=("algo=dqn", "algo=double_dqn"),
    game="pong",
    hidden=[512],
    batch_size=32,
    filling=8_192,
    warm_up=8_448,
    timed=1_024,
    env_counts=(8, 64),
)
WORKLOADS = {
    "cartpole_a": CARTPOLE_A,
    "cartpole_a_seeds": replace(CARTPOLE_A, seeds=10),
    "execution": replace(
        CARTPOLE_A, peers=("compile=eager",), variants=("compile=false", "compile=true"), timed=8_192, threads=1
    ),
    "own_network": replace(CARTPOLE_A, peers=("network=mlp",), variants=(OWN_NETWORK,), threads=1),
    "cartpole_b": replace(CARTPOLE_A, hidden=[256, 256], train_every=256, updates=128, warm_up=1_536, timed=4_096),
    "pong": PONG,
    "pong_gpu": replace(
        PONG, device="cuda", timed=16_384, variants=("compile=false", "compile=true", "compile=true algo.overlap=true")
    ),
    # One of the busiest screens, where few patches repeat.
    "beam_rider": replace(PONG, game="beam_rider", env_counts=(64,), variants=("algo=dqn",)),
    # These three have RL Zoo's sizes. The number of environments is part of the method there.
    "ppo_cartpole": OnPolicy(
        peers=(SB3, "SBX", "rejax"),
        variants=SEEDS,
        rollout=256,
        epochs=20,
        batch_size=256,
        warm_up=2_048,
        timed=8_192,
        env_counts=(8,),
    ),
    "ppo_lstm": Recurrent(
        peers=("sb3-contrib",),
        variants=SEEDS,
        env_id="rlx.envs.builtin.memory:CartPoleNoVelocity-v1",
        rollout=256,
        epochs=20,
        batch_size=256,
        warm_up=512,
        timed=2_048,
        env_counts=(8,),
    ),
    "a2c_cartpole": OnPolicy(variants=SEEDS, rollout=40, warm_up=3_000, timed=20_000, env_counts=(8,)),
    "ppo_pong": OnPolicy(
        variants=SEEDS[:1],
        game="pong",
        rollout=1_024,
        epochs=4,
        batch_size=256,
        warm_up=1_024,
        timed=2_048,
        env_counts=(8,),
    ),
    "sac_pendulum": SAC_PENDULUM,
    "sac_half_cheetah": SAC_HALF_CHEETAH,
    "taxi": Taxi(
        peers=("NumPy on Gymnasium",),
        variants=("algo=q_learning",),
        warm_up=4_000_000,
        timed=40_000_000,
        env_counts=(1,),
        threads=1,
    ),
    "connect_four": Search(board="connect_four", opening=(3, 3, 2, 4, 4, 2, 1, 0, 5, 3), timed=20_000, **SEARCH),
    "go": Search(board="go(board_size=9)", opening=(40, 42, 24, 58, 56, 33, 23, 65), timed=3_000, **SEARCH),
    "simple_spread": Spread(
        peers=("bare environments",), variants=("algo=mappo",), warm_up=3_200, timed=32_000, env_counts=(64,), threads=8
    ),
    "full_replay": FullReplay(
        peers=("replay=uniform",),
        variants=("replay=prioritized", "replay=rank"),
        game="pong",
        warm_up=256,
        timed=2_048,
        env_counts=(16,),
        threads=2,
    ),
}

if __name__ == "__main__":
    work, chosen = WORKLOADS[sys.argv[1]], Setting(**json.loads(sys.argv[2]))
    print((work.time_peer if chosen.contender in work.peers else work.time_rlx)(chosen))
