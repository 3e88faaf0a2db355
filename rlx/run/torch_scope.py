"""Torch's process-wide state, borrowed for one run and then given back."""

from contextlib import ExitStack

import torch

from rlx.config.schema import Config
from rlx.core.machine import keep_freed_memory
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream


class TorchScope(Stateful):
    """Sets the thread count, and the random stream that a network's dropout draws from."""

    saved = ("_random_states",)

    def __init__(self, config: Config, users: int = 1) -> None:
        self._threads = max(int(config.threads) // users, 1)
        self._device = torch.device(config.device)
        seed = int(stream(config.seed, "torch").integers(SEED_LIMIT))
        self._states = {self._device.type: torch.Generator(self._device).manual_seed(seed).get_state()}
        self._exit = ExitStack()
        self._is_open = False

    @property
    def _random_states(self) -> dict[str, torch.Tensor]:
        return self._states | {self._device.type: self._get_state()} if self._is_open else self._states

    @_random_states.setter
    def _random_states(self, states: dict[str, torch.Tensor]) -> None:
        self._states |= {kind: torch.as_tensor(state) for kind, state in states.items()}

    def __enter__(self) -> None:
        self._exit.callback(self._set_state, self._get_state())
        self._exit.callback(torch.set_num_threads, torch.get_num_threads())
        self._exit.callback(torch.set_flush_denormal, False)
        self._set_state(self._states[self._device.type])
        torch.set_num_threads(self._threads)
        # Adam's averages for unused units decay into denormals, on which many processors are very slow.
        torch.set_flush_denormal(True)
        keep_freed_memory()
        self._is_open = True

    def __exit__(self, *exception: object) -> None:
        self._is_open = False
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
