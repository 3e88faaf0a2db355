"""The greedy policy that the DQN family evaluates, saves and exports."""

from torch import Tensor

from rlx.core.state import Stateful
from rlx.core.types import Array
from rlx.learning.noise import Noise
from rlx.learning.program import Program
from rlx.learning.stack import Stack
from rlx.networks.q_network import GreedyActor
from rlx.networks.returns import Returns
from rlx.rules.q_learning import vote


class QPolicy(Stateful):
    """It has the learner's weights or, with `average_steps`, their moving average, which jitters far less."""

    saved = ("_average",)

    def __init__(self, learned: Stack, returns: Returns, average_steps: int) -> None:
        self._learned, self._returns, self._average_steps = learned, returns, average_steps
        self._average = learned.clone() if average_steps else None
        self.network = self._average or learned
        self._noise = Noise(self.network, [], "none")
        self._run_q = Program(self._q, self.network)
        self._run_vote = Program(lambda observation, legal: vote(self._q(observation), legal), self.network)

    def follow(self, new_steps: int, all_steps: int) -> None:
        if self._average:
            self._average.move_toward(self._learned, min(new_steps / min(self._average_steps, all_steps), 1))

    def act(self, observation: Array | None, legal: Array | None) -> tuple[Array, Array]:
        self._noise.clear()
        action, value = self._run_vote(observation, legal)
        return action.numpy(force=True).flatten(), value.numpy(force=True).flatten()

    def values(self, observation: Array) -> Array:
        """Shaped [seeds, rows, actions]."""
        self._noise.clear()
        return self._run_q(observation).numpy(force=True).mean(axis=-2)

    def actor(self, position: int) -> GreedyActor:
        self._noise.clear()
        return GreedyActor(self.network.modules[position], self._returns)

    def _q(self, observation: Tensor) -> Tensor:
        return self._returns.mean(self.network(observation))
