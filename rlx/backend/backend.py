"""What an algorithm registers its networks and losses with."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from rlx.backend.adam import Adam
from rlx.backend.loss import Networks, name_of
from rlx.backend.runtime import Runtime
from rlx.backend.stacked_module import StackedModule
from rlx.backend.traced_function import TracedFunction
from rlx.backend.update import Target, Update
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.state import Stateful
from rlx.core.streams import SEED_LIMIT, stream
from rlx.core.types import Array

Trains = str | Sequence[str] | Callable[[Networks], Iterable[nn.Parameter]]


class Backend(Stateful):
    """It makes each seed's networks, and runs functions that are written for one seed for them all."""

    saved = ("stacks", "updates", "runtime")

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.stacks: dict[str, StackedModule] = {}
        self.updates: list[Update] = []
        self.networks = [Networks() for _ in runtime.seeds]
        self._targets: list[Target] = []

    def add_network(self, name: str, make_module: Callable[[], nn.Module]) -> StackedModule:
        """A new module for each seed, with initial weights that no other network has."""
        if isinstance(make_module, nn.Module):
            raise UsageError(
                f'add_network takes a function that makes a module, as in add_network("{name}", lambda: …).'
            )
        runtime, number = self.runtime, [len(self.stacks)] if self.stacks else []
        starts = [int(stream(seed, "weights", *number).integers(SEED_LIMIT)) for seed in runtime.seeds]
        stack = StackedModule.initialise(make_module, starts, runtime.device, is_users=runtime.is_users)
        if runtime.device.type == "cpu" and any(hasattr(m, "is_eager_on_cpu") for m in stack.modules[0].modules()):
            runtime.is_eager = True
        return self._add(name, stack)

    def add_target(
        self, name: str, *, of: str, tau: float | None = None, every: int | None = None, after: str | None = None
    ) -> StackedModule:
        """A copy that moves by `tau` after each gradient step, or is copied after `every` of them.

        Those are the steps of its source, or else of the network that `after` names.
        """
        source = self._stack(of)
        self._targets.append(
            Target(copy := self._add(name, source.clone()), source, tau, every, self._stack(after or of))
        )
        return copy

    def add_update(self, loss: Callable[..., Any], *, trains: Trains, optimiser: Adam, every: int = 1) -> Update:
        """`loss(networks, *inputs)` is descended by the networks named, or by the parameters that `trains` picks."""
        self.updates.append(self._new_update(loss, trains, optimiser, every))
        return self.updates[-1]

    def gradient_of(self, loss: Callable[..., Any], by: Trains) -> Callable[[Iterable[Sequence[Any]]], Array]:
        """A function from pieces of a batch to the loss's gradient, shaped [seeds, weights]. Nothing is learned."""
        return self._new_update(loss, by, Adam(lr=0), 1).gradient

    def _new_update(self, loss: Callable[..., Any], trains: Trains, optimiser: Adam, every: int) -> Update:
        if not isinstance(optimiser, Adam):
            raise UsageError(f"The optimiser of {name_of(loss)} must be an rlx.Adam, as in optimiser=rlx.Adam(1e-3).")
        if callable(trains):
            chosen = set(map(id, trains(self.networks[0])))
            found = {
                network: [name for name in stack.places if id(stack.modules[0].get_parameter(name)) in chosen]
                for network, stack in self.stacks.items()
            }
        else:
            found = {name: list(self._stack(name).places) for name in ([trains] if isinstance(trains, str) else trains)}
        if not (names := {network: own for network, own in found.items() if own}):
            raise UsageError(f"{name_of(loss)} has no parameters to train. They must be in a module from add_network.")
        stacks = {network: self.stacks[network] for network in names}
        return Update(loss, self.runtime, self.networks, stacks, names, self._targets, optimiser, every)

    def trace(
        self,
        function: Callable[..., Any],
        *,
        stacks: Mapping[str, StackedModule] | None = None,
        trains: bool = True,
        on_device: bool = False,
    ) -> TracedFunction:
        """`function(networks, *inputs)` for all seeds, with no gradients. It is given `stacks`, or else all."""
        networks = self.networks
        if stacks is not None:
            networks = [Networks(**{k: v.modules[index] for k, v in stacks.items()}) for index in range(len(networks))]

        def run(seed_index: int, *inputs: Any) -> Any:
            return function(networks[seed_index], *inputs)

        return TracedFunction(run, self.runtime, name_of(function), [function], trains=trains, on_device=on_device)

    def scheduled(self, schedule: Callable[[int], float]) -> Tensor:
        """A tensor that holds the schedule's value at the current step, for a loss to read."""
        return self.runtime.scheduled(schedule)

    def sync(self, name: str, fraction: float = 1.0) -> None:
        """Move a target toward its source."""
        copy, source, *_ = next(target for target in self._targets if target.copy is self._stack(name))
        copy.move_toward(source, fraction)
        if fraction == 1 or self.runtime.is_eager:  # A traced function changes no attribute.
            copy.copy_attributes(source)

    def sources(self) -> dict[str, StackedModule]:
        """The networks that are not targets."""
        copies = [target.copy for target in self._targets]
        return {name: stack for name, stack in self.stacks.items() if stack not in copies}

    def faults(self) -> dict[int, str]:
        return {seed_index: cause for update in self.updates for seed_index, cause in update.faults().items()}

    def nbytes(self) -> int:
        """With Adam's averages, and the last and the best policy."""
        return sum(stack.weights.nbytes for stack in [*self.stacks.values(), *list(self.sources().values()) * 4])

    def set_state(self, stored: Any) -> None:
        if (list(stored["stacks"]), len(stored["updates"])) != (list(self.stacks), len(self.updates)):
            raise ValueError(
                f"it has the networks {', '.join(stored['stacks'])} and {len(stored['updates'])} update(s)"
            )
        super().set_state(stored)

    def _stack(self, name: str) -> StackedModule:
        if name not in self.stacks:
            raise UsageError(f"No network has been added as {name}. {did_you_mean(name, self.stacks)}")
        return self.stacks[name]

    def _add(self, name: str, stack: StackedModule) -> StackedModule:
        if name in self.stacks:
            raise UsageError(f"A network has been added as {name} already. Choose another name.")
        self.stacks[name] = stack
        self.runtime.stacks.append(stack)
        for networks, module in zip(self.networks, stack.modules, strict=True):
            setattr(networks, name, module)
        return stack
