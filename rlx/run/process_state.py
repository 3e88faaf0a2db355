"""What is set for the whole process: borrowed for one run, and then given back."""

import random
from contextlib import ExitStack
from typing import Any, Self

import numpy as np
import torch

from rlx.config.schema import Config
from rlx.core.global_random import RandomState
from rlx.core.machine import keep_freed_memory
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream


class ProcessState(Stateful):
    """Torch's thread count, and the global generators that dropout and users' code draw from.

    It is saved and restored inside `with state:`.
    """

    saved = ("_random_states", "_other_states")

    def __init__(self, config: Config, torch_users: int = 1) -> None:
        self._threads = max(int(config.threads) // torch_users, 1)
        self._device = torch.device(config.device)
        self._seed = int(stream(config.seed, "torch").integers(SEED_LIMIT))
        self._of_other_devices: dict[str, torch.Tensor] = {}
        self._exit = ExitStack()

    @property
    def _random_states(self) -> dict[str, torch.Tensor]:
        return self._of_other_devices | {self._device.type: self._get_state()}

    @_random_states.setter
    def _random_states(self, states: dict[str, torch.Tensor]) -> None:
        self._of_other_devices = {kind: torch.as_tensor(state) for kind, state in states.items()}
        if self._device.type in states:
            self._set_state(self._of_other_devices[self._device.type])

    @property
    def _other_states(self) -> dict[str, Any]:
        version, words, gauss = random.getstate()
        return {"numpy": np.random.get_state(legacy=False), "python": [version, np.array(words), gauss]}

    @_other_states.setter
    def _other_states(self, states: dict[str, Any]) -> None:
        if states:
            np.random.set_state(states["numpy"])
            version, words, gauss = states["python"]
            random.setstate((version, tuple(words.tolist()), gauss))

    def __enter__(self) -> Self:
        self._exit.enter_context(RandomState(["numpy", "python"], self._seed))
        self._exit.callback(self._set_state, self._get_state())
        self._exit.callback(torch.set_num_threads, torch.get_num_threads())
        self._exit.callback(torch.set_flush_denormal, False)
        self._set_state(torch.Generator(self._device).manual_seed(self._seed).get_state())
        torch.set_num_threads(self._threads)
        # Adam's averages for unused units decay into denormals, on which many processors are very slow.
        torch.set_flush_denormal(True)
        keep_freed_memory()
        return self

    def __exit__(self, *exception: object) -> None:
        self._exit.close()

    def _get_state(self) -> torch.Tensor:
        if self._device.type == "cpu":
            return torch.get_rng_state()
        return torch.get_device_module(self._device).get_rng_state(self._device)

    def _set_state(self, state: torch.Tensor) -> None:
        if self._device.type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(self._device).set_rng_state(state, self._device)
