"""Each seed's copy of one ordinary module, with the tensors of all copies side by side in memory."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from rlx.backend.attributes import decode_all, encode_all, own_attributes, same
from rlx.backend.stacking import ALIGNMENT, stacked_zeros
from rlx.core.errors import UsageError
from rlx.core.global_random import GENERATORS, RandomState
from rlx.core.state import Stateful, restore, snapshot
from rlx.networks.memory import refusing_large_networks


class Place(NamedTuple):
    """Where a parameter lies in a row of weights."""

    shape: torch.Size
    strides: tuple[int, ...]
    offset: int


class _Slot(NamedTuple):
    """A module's attribute, and the tensor that it holds as a view of `row`."""

    holder: dict[str, Any]
    name: str
    tensor: Tensor
    row: Tensor


class StackedModule(Stateful):
    """Row i of `weights` holds all that `modules[i]` can learn, and that module's parameters are views of it.

    `buffers` holds its other tensors in the same way. The modules rest in evaluation mode. With `is_users`,
    a module may also assign to its tensors, and keep state in plain attributes.
    """

    @classmethod
    def initialise(
        cls, make_module: Callable[[], nn.Module], seeds: Sequence[int], device: torch.device, *, is_users: bool
    ) -> Self:
        modules: list[nn.Module] = []
        for seed in seeds:
            with RandomState(list(GENERATORS) if is_users else ["torch"], seed), refusing_large_networks(len(seeds)):
                module = make_module()
            # Each seed needs its own copy of a part that all were built from, such as a pretrained encoder.
            modules.append(copy.deepcopy(module) if modules and _share_a_part(modules[0], module) else module)
        return cls(modules, device, is_users=is_users)

    def __init__(self, modules: Sequence[nn.Module], device: torch.device, *, is_users: bool) -> None:
        self.modules, self.is_users = [module.to(device).eval() for module in modules], is_users
        tensors = list(map(_tensors_of, modules))
        shapes = [{name: tensor.shape for name, tensor in own.items()} for own in tensors]
        if any(own != shapes[0] for own in shapes):
            raise UsageError("The network's tensors differ in shape between seeds. Fix the shapes, or set seeds=1.")

        self.places: dict[str, Place] = {}
        size, unit = 0, ALIGNMENT // torch.float32.itemsize
        for name, parameter in modules[0].named_parameters():
            if parameter.requires_grad:
                self.places[name] = Place(parameter.shape, torch.empty_like(parameter).stride(), size)
                size += -(-parameter.numel() // unit) * unit
        self.weights = stacked_zeros(len(modules), [size], torch.float32, device)
        self.buffers = {
            name: stacked_zeros(len(modules), tensor.shape, tensor.dtype, device)
            for name, tensor in tensors[0].items()
            if name not in self.places
        }
        self._tensors = self.split(self.weights) | self.buffers
        self._slots = [self._adopt(seed_index, own) for seed_index, own in enumerate(tensors)]

    def _adopt(self, seed_index: int, tensors: dict[str, Tensor]) -> list[_Slot]:
        """Put the rows in place of the module's own tensors, under every name where they are tied."""
        new: dict[int, tuple[Tensor, Tensor]] = {}
        for name, tensor in tensors.items():
            row = self._tensors[name][seed_index].copy_(tensor.detach())
            # Through `data`, writing to one seed's row does not invalidate another's graph.
            own = tensor if isinstance(tensor, nn.Parameter) else row.new_empty(0)
            own.data = row
            new[id(tensor)] = own, row
        slots = [
            _Slot(holder, name, *new[id(value)])
            for module in self.modules[seed_index].modules()
            for holder in (module._parameters, module._buffers, vars(module))
            for name, value in holder.items()
            if id(value) in new
        ]
        for slot in slots:
            slot.holder[slot.name] = slot.tensor
        return slots

    def clone(self) -> Self:
        # Left to itself, deepcopy would take every seed's rows along with each module.
        modules = [
            copy.deepcopy(module, {id(s.tensor): s.row.clone() for s in slots if type(s.tensor) is not nn.Parameter})
            for module, slots in zip(self.modules, self._slots, strict=True)
        ]
        return type(self)(modules, self.weights.device, is_users=self.is_users)

    def split(self, flat: Tensor) -> dict[str, Tensor]:
        """Cut a tensor shaped like `weights` into the parameters, each with a leading axis of seeds."""
        return {
            name: flat.as_strided((len(flat), *shape), (flat.stride(0), *strides), offset)
            for name, (shape, strides, offset) in self.places.items()
        }

    def by_name(self) -> dict[str, Tensor]:
        """What the modules' `state_dict` holds, as live tensors with a leading axis of seeds."""
        kept = self.modules[0].state_dict()
        return {name: tensor for name, tensor in self._tensors.items() if name in kept}

    def settle(self, seed_index: int) -> None:
        """Write into the rows what a module has assigned, as in `self.mean = …` or `weight.data = …`."""
        if not self.is_users:
            return
        assigned = [
            (slot, now.detach().clone())
            for slot in self._slots[seed_index]
            if isinstance(now := slot.holder.get(slot.name), Tensor)
            and (now is not slot.tensor or now.data_ptr() != slot.row.data_ptr())
            and (now.shape, now.dtype) == (slot.row.shape, slot.row.dtype)
        ]
        for slot, value in assigned:
            slot.tensor.data = slot.row.copy_(value)
            slot.holder[slot.name] = slot.tensor

    def move_toward(self, other: StackedModule, fraction: float = 1.0, seeds: int | slice = slice(None)) -> None:
        """w ← w + fraction × (other − w). Buffers are copied, being averages already."""
        if fraction == 1:
            self.weights[seeds].copy_(other.weights[seeds])
        else:
            self.weights[seeds].lerp_(other.weights[seeds], fraction)
        for name, buffer in self.buffers.items():
            buffer[seeds].copy_(other.buffers[name][seeds])

    def copy_from(self, other: StackedModule) -> None:
        self.move_toward(other)
        self.copy_attributes(other)

    def copy_attributes(self, other: StackedModule) -> None:
        for seed_index, module in enumerate(self.modules if self.is_users else []):
            own = self._loose_attributes(seed_index)
            for path, attributes in other._loose_attributes(seed_index).items():
                for name, value in attributes.items():
                    if name not in own[path] or not same(own[path][name], value):
                        is_tensor = isinstance(value, Tensor)
                        setattr(
                            module.get_submodule(path),
                            name,
                            value.detach().clone() if is_tensor else copy.deepcopy(value),
                        )

    def seeds_differ_in_python(self) -> str | None:
        """The name of an attribute, not among the stacked tensors, that is not the same for all seeds."""
        first = self._loose_attributes(0)
        for seed_index in range(1, len(self.modules) if self.is_users else 0):
            for path, attributes in self._loose_attributes(seed_index).items():
                for name in attributes | first[path]:
                    if not same(attributes.get(name), first[path].get(name)):
                        return f"{type(self.modules[0].get_submodule(path)).__name__}.{name}"
        return None

    def _loose_attributes(self, seed_index: int) -> dict[str, dict[str, Any]]:
        stacked = {id(slot.tensor) for slot in self._slots[seed_index]}
        return {
            path: {name: value for name, value in attributes.items() if id(value) not in stacked}
            for path, attributes in self._attributes(seed_index).items()
        }

    def _attributes(self, seed_index: int) -> dict[str, dict[str, Any]]:
        """By submodule, all that its `state_dict` leaves out or that has outgrown its row."""
        stacked = {id(slot.tensor) for slot in self._slots[seed_index]}
        return {
            path: own_attributes(module)
            | {
                name: buffer
                for name, buffer in module._buffers.items()
                if id(buffer) not in stacked or name in module._non_persistent_buffers_set
            }
            for path, module in self.modules[seed_index].named_modules()
            if self.is_users and not type(module).__module__.startswith("rlx.")
        }

    def get_attributes(self, seed_index: int) -> dict[str, Any]:
        parts = list(self.modules[seed_index].modules())
        encoded = {path: encode_all(own, parts) for path, own in self._attributes(seed_index).items()}
        return {path: tree for path, tree in encoded.items() if tree}

    def set_attributes(self, seed_index: int, stored: dict[str, Any]) -> None:
        for path, tree in stored.items():
            decode_all(self.modules[seed_index].get_submodule(path), tree)
        self.settle(seed_index)

    def get_state(self) -> Any:
        attributes = [self.get_attributes(index) for index in range(len(self.modules) if self.is_users else 0)]
        return snapshot({"weights": self.weights, "buffers": self.buffers}) | {"attributes": attributes}

    def set_state(self, stored: Any) -> None:
        restore(self.weights, stored["weights"])
        for name, array in stored["buffers"].items():
            restore(self.buffers[name], array)
        for seed_index, attributes in enumerate(stored["attributes"]):
            self.set_attributes(seed_index, attributes)


def _tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Its parameters, its buffers and the tensors in its plain attributes, each under its first name."""
    tensors: dict[str, Tensor] = dict(module.named_parameters()) | dict(module.named_buffers())
    known = set(map(id, tensors.values()))
    for path, part in module.named_modules():
        for name, value in vars(part).items():
            if isinstance(value, Tensor) and value.layout == torch.strided and id(value) not in known:
                tensors[f"{path}.{name}".lstrip(".")] = value
                known.add(id(value))
    return tensors


def _share_a_part(one: nn.Module, other: nn.Module) -> bool:
    parts = {id(part) for part in (*one.modules(), *one.parameters())}
    return any(id(part) in parts for part in (*other.modules(), *other.parameters()))
