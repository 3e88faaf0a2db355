"""Board games as tasks. A method that does not play itself meets the game's fixed opponent."""

from typing import Annotated

import numpy as np
from gymnasium import spaces
from pydantic import Field

from rlx.core.errors import UsageError
from rlx.core.types import Array, Count
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import Outcome, RenderedSimulator, Simulator, Task
from rlx.games.board import LARGEST_SIDE
from rlx.games.boards import Boards, Player
from rlx.games.drawing import MOVES_PER_SECOND, picture
from rlx.games.game import CONNECT_FOUR, TIC_TAC_TOE, Game, go
from rlx.games.search.opponents import built_in_player


class BoardTask(Task):
    suggested_algorithms = "algo=alphazero or algo=alphago"

    has_action_masks = True

    def __init__(self, game: Game, opponent: str, num_envs: int) -> None:
        self.game, self.name, self.num_envs, self.time_limit = game, game.name, num_envs, game.most_moves
        self.observations = ObservationFormat(spaces.Box(0, 1, game.planes_shape, np.uint8), planes=True)
        self.action_space = spaces.Discrete(game.actions)
        self.opponent_name = opponent
        self.opponent(1)

    def opponent(self, threads: int) -> Player:
        if (player := built_in_player(self.opponent_name, self.game, threads)) is None:
            raise UsageError(
                f"env.opponent={self.opponent_name} is not allowed: it should be random, or rollouts:N for a search "
                "with up to a million random rollouts a move. rlx eval takes other opponents."
            )
        return player

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        return BoardSimulator(self, copies, threads)

    def rendered_simulator(self) -> RenderedSimulator:
        return BoardSimulator(self, 1, 1)


class Go(BoardTask):
    def __init__(
        self,
        *,
        size: Annotated[int, Field(ge=5, le=LARGEST_SIDE)],
        komi: Annotated[float, Field(multiple_of=0.5)],
        opponent: str,
        num_envs: Count,
    ) -> None:
        super().__init__(go(size, komi), opponent, num_envs)


class ConnectFour(BoardTask):
    def __init__(self, *, opponent: str, num_envs: Count) -> None:
        super().__init__(CONNECT_FOUR, opponent, num_envs)


class TicTacToe(BoardTask):
    def __init__(self, *, opponent: str, num_envs: Count) -> None:
        super().__init__(TIC_TAC_TOE, opponent, num_envs)


class BoardSimulator(RenderedSimulator):
    """A step is a move and its reply, and the last one pays the result. An episode's seed decides who starts."""

    frames_per_second = MOVES_PER_SECOND

    def __init__(self, task: BoardTask, copies: int, threads: int) -> None:
        self._boards, self._opponent = Boards.new(task.game, [0] * copies), task.opponent(threads)
        self._colours = np.zeros(copies, np.int64)

    def reset(self, seeds: dict[int, int | None]) -> None:
        boards = self._boards[list(seeds)]
        boards.restart()
        boards.set("random", list(seeds.values()))
        self._colours[boards.rows] = boards.get("random") % 2
        self._reply(boards)

    def step(self, actions: Array, active: Array) -> Outcome:
        boards = self._boards[active & ~self._boards.is_over]
        boards.play(actions[boards.rows])
        self._reply(boards)
        is_over = self._boards.is_over
        return Outcome(self._boards.results_for(self._colours), is_over, np.zeros_like(is_over), is_over)

    def _reply(self, boards: Boards) -> None:
        if len(turn := boards[~boards.is_over & (boards.get("to_play") != self._colours[boards.rows])]):
            turn.play(self._opponent(turn))
        self.observation = self._boards.planes()
        self.action_mask = self._boards.sensible() | self._boards.is_over[:, None]

    def picture(self) -> Array:
        return np.asarray(picture(self._boards))

    def close(self) -> None:
        pass
