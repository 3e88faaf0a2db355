"""Refuses a network or a batch that cannot fit in memory, before it has filled any."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from rlx.core.errors import UsageError
from rlx.core.machine import refuse_beyond_memory

_COPIES_OF_A_WEIGHT = 6  # With its gradient, Adam's two averages, and the last and the best policy.
_COPIES_OF_AN_ACTIVATION = 3  # With its gradient, and the target network's.
_SMALL = 1 << 26  # Bytes that are not worth asking the system about.
_SIZES = "network.hidden, the network's other sizes, or seeds"


@contextmanager
def refusing_large_networks(seeds: int) -> Iterator[None]:
    """For the making of one seed's module. A parameter is registered before it is filled in."""
    total = 0

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal total
        total += 0 if nn.parameter.is_lazy(parameter) else parameter.nbytes * seeds * _COPIES_OF_A_WEIGHT
        if total > _SMALL:
            refuse_beyond_memory(total, "Training this network", _SIZES)

    with register_module_parameter_registration_hook(count):
        try:
            yield
        except RuntimeError as error:
            if "can't allocate memory" not in str(error) and "size calculation overflowed" not in str(error):
                raise
            raise UsageError(f"This network needs more memory than there is. Lower {_SIZES}.") from error


def refuse_large_batch(module: nn.Module, example: Tensor, rows: int, settings: str) -> None:
    """`example` is a small batch of the module's inputs. `rows` counts those of all seeds."""
    sizes = [example.nbytes]

    def count(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor) and not any(layer.children()):
            sizes.append(output.nbytes)

    with torch.no_grad(), nn.modules.module.register_module_forward_hook(count):
        copy.deepcopy(module).eval()(example)
    refuse_beyond_memory(rows * sum(sizes) // len(example) * _COPIES_OF_AN_ACTIVATION, "A batch", settings)
