"""Small PettingZoo environments whose right answers are known."""

import os

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv
from pettingzoo.utils import parallel_to_aec


class Leavers(ParallelEnv):
    """Each step pays `stayer` 1, until a time limit of 6. It pays `quitter` 1 once, and `guest` 2 for three steps.

    `quitter` then terminates, while `guest` is truncated.
    """

    metadata = {"name": "leavers"}  # noqa: RUF012
    render_mode = None

    def __init__(self, crash=None):
        self.possible_agents, self._crash, self._home = (
            ["stayer", "quitter", "guest"],
            crash,
            os.environ.get("HOME_PID"),
        )

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self._time = list(self.possible_agents), 0
        return self._observe(), {agent: {} for agent in self.agents}

    def _observe(self):
        return {agent: np.ones(1, np.float32) for agent in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        if self._crash and self._time == 4 and str(os.getpid()) != self._home:
            print("Some noise on standard output.")
            os._exit(3) if self._crash == "exit" else 1 / 0
        self._time += 1
        observations, rewards = self._observe(), {agent: 1 + (agent == "guest") for agent in self.agents}
        terminated = {agent: agent == "quitter" for agent in self.agents}
        truncated = {agent: self._time == {"guest": 3}.get(agent, 6) for agent in self.agents}
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        return observations, rewards, terminated, truncated, {agent: {} for agent in observations}


def leavers_in_turn():
    return parallel_to_aec(Leavers())


class Relay(ParallelEnv):
    """Two runners and a coach, with different spaces. A runner is paid for naming its own card, and the coach for
    naming the first runner's. A runner's last action is masked, and the second runner may leave at any step.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    state_space = spaces.Box(0, 2, (2,))

    def __init__(self, render_mode=None, continuous=False):
        self.possible_agents, self._continuous = ["runner_0", "coach", "runner_1"], continuous

    def observation_space(self, agent):
        if agent == "coach":
            return spaces.Box(-1, 1, (2, 2))
        return spaces.Dict(card=spaces.Discrete(2, start=1), action_mask=spaces.MultiBinary(3))

    def action_space(self, agent):
        if agent == "coach":
            return spaces.Box(1, 2, (1,)) if self._continuous else spaces.Discrete(2, start=1)
        return spaces.Discrete(3, start=1)

    def reset(self, seed=None, options=None):
        self.agents, self._time, self._random = list(self.possible_agents), 0, np.random.default_rng(seed)
        return self._deal(), {agent: {} for agent in self.agents}

    def _deal(self):
        self._cards = dict(zip(("runner_0", "runner_1"), self._random.integers(1, 3, 2).tolist(), strict=True))
        seen = {name: {"card": card, "action_mask": np.int8([1, 1, 0])} for name, card in self._cards.items()}
        seen["coach"] = self._random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return {agent: seen[agent] for agent in self.agents}

    def step(self, actions):
        assert all(self.action_space(agent).contains(action) and action != 3 for agent, action in actions.items())
        wanted = self._cards | {"coach": self._cards["runner_0"]}
        rewards = {agent: 1 - abs(np.sum(action) - wanted[agent]) for agent, action in actions.items()}
        self._time += 1
        observations = self._deal()
        terminated = {agent: agent == "runner_1" and self._random.random() < 0.2 for agent in self.agents}
        truncated = dict.fromkeys(self.agents, self._time == 5)
        self.agents = [agent for agent in self.agents if not (terminated[agent] or truncated[agent])]
        return observations, rewards, terminated, truncated, {agent: {} for agent in observations}

    def state(self):
        return np.float32(list(self._cards.values()))

    def render(self):
        return np.full((8, 8, 3), 40 * self._time, np.uint8)


class Nameless(Leavers):
    def __init__(self):
        pass

    def reset(self, seed=None, options=None):
        self.agents = ["stayer"]
        return self._observe(), {}


class Overgrown(Leavers):
    def _observe(self):
        return {agent: np.ones(2, np.float32) for agent in self.agents}


class OldStep(Leavers):
    def step(self, actions):
        return super().step(actions)[:4]
