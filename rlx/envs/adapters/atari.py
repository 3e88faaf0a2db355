"""Atari games, emulated and preprocessed by ALE's C++ vector environment."""

import re
from typing import Any, Literal

import gymnasium
import numpy as np
from ale_py import ALEInterface, LoggerMode, roms
from ale_py.vector_env import AtariVectorEnv
from gymnasium import spaces

from rlx.core.errors import UsageError, did_you_mean
from rlx.core.types import Array, Count, Fraction, Natural
from rlx.envs.observations import ObservationFormat
from rlx.envs.task import Outcome, RenderedSimulator, Simulator, Task

_STACK_SHAPE = (4, 84, 84)
_UNCROPPED_HEIGHT = 110
_PLAYING_AREA = slice(18, 102)
_STALL_STEPS = 200  # Thirteen seconds of play.

ALEInterface.setLoggerMode(LoggerMode.Error)


class AtariTask(Task):
    def __init__(
        self,
        *,
        game: str,
        num_envs: Count,
        time_limit: Count,
        resize: Literal["stretch", "crop"],
        noop_max: Natural,
        full_action_space: bool,
        sticky_actions: Fraction | None,
        life_loss_terminal: bool,
    ) -> None:
        self.name = rom_name(game)
        registered = _sticky_actions_of(game)
        self.num_envs = num_envs
        self.time_limit = time_limit
        self.crop = resize == "crop"
        self.noop_max = noop_max
        self.full_action_space = full_action_space
        self.sticky_actions = registered if sticky_actions is None else sticky_actions
        self.life_loss_terminal = life_loss_terminal
        self.observations = ObservationFormat(spaces.Box(0, 255, _STACK_SHAPE, np.uint8), frame_stack=True)
        self.action_space = self.emulator(1, threads=1).single_action_space

    @property
    def pinned(self) -> dict[str, Any]:
        return {"game": self.name, "sticky_actions": self.sticky_actions}  # However the game was spelt.

    def simulator(self, copies: int, *, threads: int, evaluation: bool = False) -> Simulator:
        return AtariSimulator(self, copies, threads=threads, break_stalls=evaluation)

    def rendered_simulator(self) -> RenderedSimulator:
        return RenderedAtariSimulator(self)

    def emulator(self, copies: int, *, threads: int, **picture: Any) -> AtariVectorEnv:
        return AtariVectorEnv(
            self.name,
            copies,
            num_threads=min(threads, copies),
            **picture or {"img_height": _UNCROPPED_HEIGHT if self.crop else _STACK_SHAPE[1]},
            noop_max=self.noop_max,
            full_action_space=self.full_action_space,
            repeat_action_probability=self.sticky_actions,
            # rlx does these three itself. ALE's would lose the raw score, and restart the game at a lost life.
            reward_clipping=False,
            episodic_life=False,
            max_num_frames_per_episode=2**30,
        )


def rom_name(game: str) -> str:
    """`SpaceInvaders`, `space_invaders` and `ALE/SpaceInvaders-v5` are one game."""

    def letters(name: str) -> str:
        return re.sub(r"^ale/|(noframeskip)?-v\d$|[ _-]", "", name.lower())

    games = {letters(rom): rom for rom in roms.get_all_rom_ids()}
    if letters(game) not in games:
        raise UsageError(f"Unknown Atari game env.game={game}. {did_you_mean(game, games.values())}")
    rom = games[letters(game)]
    # Loading such a ROM would end the whole process.
    if (path := roms.get_rom_path(rom)) is None or ALEInterface.isSupportedROM(path) is None:
        raise UsageError(f"ALE has no one-player version of env.game={rom}. Choose another game.")
    return rom


def _sticky_actions_of(game: str) -> float:
    """What Gymnasium means by an id. A game's plain name has none."""
    if not re.search(r"^ale/|-v\d+$", game.lower()):
        return 0.0
    specs = {name.lower(): spec for name, spec in gymnasium.registry.items() if "game" in spec.kwargs}
    if (spec := specs.get(game.lower())) is None:
        raise UsageError(f"Gymnasium has no id {game}. {did_you_mean(game, (spec.id for spec in specs.values()))}")
    if not isinstance(spec.kwargs["frameskip"], int):
        raise UsageError(
            f"env.game={game} skips a random number of frames, and rlx always skips four. "
            f"Use {spec.name}NoFrameskip-v{spec.version}, or ALE/{spec.name}-v5."
        )
    return spec.kwargs["repeat_action_probability"]


class AtariSimulator(Simulator):
    """With `break_stalls`, FIRE is pressed for a policy that has gone long with no score and no FIRE."""

    steps_between_seeds = 5_000  # A seeded reset reloads the game, which costs as much as 250 steps.

    def __init__(self, task: AtariTask, copies: int, *, threads: int, break_stalls: bool) -> None:
        self._task = task
        self._emulator = task.emulator(copies, threads=threads)
        self._lives = np.zeros(copies, np.int32)
        self._idle_steps = np.zeros(copies, np.int64)
        names = [action.name for action in self._emulator.ale.get_action_set()]
        self._fires = np.array(["FIRE" in name for name in names])
        self._stall_breaker = names.index("FIRE") if break_stalls and "FIRE" in names else None
        self.observation = np.zeros((copies, *_STACK_SHAPE), np.uint8)

    def reset(self, seeds: dict[int, int | None]) -> None:
        mask = np.isin(np.arange(len(self._lives)), list(seeds))
        in_order = np.array([-1 if seeds[copy] is None else seeds[copy] for copy in sorted(seeds)], np.int32)
        frames, info = self._emulator.reset(seed=in_order, options={"reset_mask": mask})
        # The rows of the other copies are not their stacks.
        self.observation = self.observation.copy()
        self.observation[mask] = self._cropped(frames)[mask]
        self._lives[mask] = info["lives"][mask]
        self._idle_steps[mask] = 0

    def step(self, actions: Array, active: Array) -> Outcome:
        actions = self.as_taken(actions)
        # Looking the actions up also rejects one out of range, on which ALE would hang.
        fired = self._fires[actions]
        frames, reward, terminated, truncated, info = self._emulator.step(actions)
        self.observation = self._cropped(frames)
        self._idle_steps = np.where(fired | (reward != 0), 0, self._idle_steps + 1)
        life_lost = info["lives"] < self._lives
        self._lives = info["lives"]
        terminal = terminated | life_lost if self._task.life_loss_terminal else terminated
        return Outcome(reward.astype(np.float64), terminated, truncated, terminal)

    def close(self) -> None:
        self._emulator.close()
        del self._emulator  # Its threads and its memory go only with the object.

    def as_taken(self, actions: Array) -> Array:
        if self._stall_breaker is None:
            return actions
        return np.where(self._idle_steps >= _STALL_STEPS, self._stall_breaker, actions)

    def _cropped(self, frames: Array) -> Array:
        return np.ascontiguousarray(frames[:, :, _PLAYING_AREA]) if self._task.crop else frames


class RenderedAtariSimulator(AtariSimulator, RenderedSimulator):
    """ALE's vector environment cannot render, so a twin in colour plays the same game alongside."""

    frames_per_second = 15

    def __init__(self, task: AtariTask) -> None:
        super().__init__(task, 1, threads=1, break_stalls=True)
        self._twin = task.emulator(1, threads=1, grayscale=False, img_height=210, img_width=160, stack_num=1)

    def reset(self, seeds: dict[int, int | None]) -> None:
        super().reset(seeds)
        self._screens, _ = self._twin.reset(seed=seeds[0])

    def step(self, actions: Array, active: Array) -> Outcome:
        self._screens, *_ = self._twin.step(self.as_taken(actions))
        return super().step(actions, active)

    def close(self) -> None:
        super().close()
        del self._twin

    def picture(self) -> Array:
        return self._screens[0, 0]
