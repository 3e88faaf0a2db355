"""Any Gymnasium environment, with its observations and its rewards in other units."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation, TransformReward


def make(name="CartPole-v1", observations=1.0, rewards=1.0):
    env = gymnasium.make(name)
    space = spaces.Box(-np.inf, np.inf, env.observation_space.shape)
    return TransformReward(TransformObservation(env, lambda x: x * observations, space), lambda x: x * rewards)


def rescaled(**kwargs):
    return "env=gym", "env.id=rescaled:Rescaled-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())


gymnasium.register("Rescaled-v0", "rescaled:make")
