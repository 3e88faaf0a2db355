"""The greedy policy that the DQN family evaluates, saves and exports."""

from torch import Tensor

from rlx.algorithms.dqn.network import GreedyActor
from rlx.algorithms.dqn.value_heads import ValueHead
from rlx.backend.noise import Noise
from rlx.backend.stacked_module import StackedModule
from rlx.backend.traced_function import TracedFunction
from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.rules.q_learning import vote


class QPolicy(Stateful):
    """It has the learner's weights or, with `average_steps`, their moving average, which jitters far less."""

    saved = ("_average",)

    def __init__(self, learned: StackedModule, returns: ValueHead, average_steps: int) -> None:
        self._learned, self._returns, self._average_steps = learned, returns, average_steps
        self._average = learned.clone() if average_steps else None
        self.network = self._average or learned
        self._noise = Noise(self.network, [], "none")
        self._run_q = TracedFunction(self._q, self.network)
        self._run_vote = TracedFunction(
            lambda observation, action_mask: vote(self._q(observation), action_mask), self.network
        )

    def follow(self, new_steps: int, all_steps: int) -> None:
        if self._average:
            self._average.move_toward(self._learned, min(new_steps / min(self._average_steps, all_steps), 1))

    def act(self, observation: Array | None, action_mask: Array | None) -> tuple[Array, Array]:
        self._noise.clear()
        action, value = self._run_vote(observation, action_mask)
        return action.numpy(force=True).flatten(), value.numpy(force=True).flatten()

    def values(self, observation: Array) -> Array:
        """Shaped [seeds, rows, actions]."""
        self._noise.clear()
        return self._run_q(observation).numpy(force=True).mean(axis=-2)

    def actor(self, seed_index: int) -> GreedyActor:
        self._noise.clear()
        return GreedyActor(self.network.modules[seed_index], self._returns)

    def _q(self, observation: Tensor) -> Tensor:
        return self._returns.mean(self.network(observation))
