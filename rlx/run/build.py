"""From checked settings to an algorithm that is ready to train. Nothing here writes to disk."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rlx.algorithms.base import Algorithm, Setup
from rlx.config.schema import Config
from rlx.config.validate import check_component
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.imports import import_named
from rlx.core.machine import usable_cores
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task
from rlx.evaluation.episodes import Evaluator
from rlx.replay.buffer import Replay

# Below this many multiplications a second thread gains little, and loses much when the cores are shared.
_COST_WORTH_THREADS = 20e6
_MOST_THREADS = 8


@dataclass(frozen=True)
class Parts:
    config: Config  # With every value in its plain form, and `auto` decided.
    algorithm: Algorithm
    evaluator: Evaluator

    @property
    def disk_needed(self) -> int:
        """The last checkpoint stays until the next is whole."""
        return 2 * self.algorithm.nbytes(self.config.steps)


def build(config: Config, cores: int | None = None) -> Parts:
    """`cores` is what `threads=auto` may take, where the machine is shared with other jobs."""
    device = choose_device(config.device)
    components = {
        "algo": check_component(config, "algo", Algorithm, supplied="setup"),
        "env": check_component(config, "env", Task),
        "network": check_component(config, "network", nn.Module, supplied="input_shape"),
        "replay": check_component(config, "replay", Replay, supplied="demand"),
    }
    most_threads = min(cores or usable_cores(), _MOST_THREADS) if config.threads == "auto" else config.threads
    task = components["env"]()
    rewards = _reward_rule(config, task)
    setup = Setup(
        task=task,
        seeds=config.seed_list,
        make_torso=lambda shape: components["network"](input_shape=shape),
        make_replay=lambda demand: components["replay"](demand=demand),
        rewards=rewards,
        device=device,
        threads=most_threads,
    )
    algorithm: Algorithm = components["algo"](setup=setup)

    is_small = algorithm.update_cost() < _COST_WORTH_THREADS
    decided: dict[str, Any] = {"device": str(device)}
    decided["threads"] = 1 if config.threads == "auto" and is_small else most_threads
    for group, component in components.items():
        arguments = component.arguments.model_dump(mode="json", exclude_unset=True)
        decided[group] = {"_target_": getattr(config, group)["_target_"]} | arguments
    if "game" in decided["env"]:
        decided["env"]["game"] = task.name  # However it was spelt, so that comparisons see one game.
    evaluator = Evaluator(
        task, rewards, algorithm.gamma, **config.eval.model_dump(exclude={"every"}), threads=most_threads
    )
    return Parts(config.model_copy(update=decided), algorithm, evaluator)


def choose_device(name: str) -> torch.device:
    kind, _, index = name.lower().partition(":")
    if kind == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if kind not in counts or not (index or "0").isdecimal():
        raise UsageError(f"Unknown device={name}. {did_you_mean(name, ['auto', 'cuda:0', *counts])}")
    if counts[kind] == 0:
        raise UsageError(
            f"device={name}, but torch {torch.__version__} finds no such GPU. "
            f"Use device=cpu, or install a build of torch with {kind.upper()} support."
        )
    if int(index or 0) >= counts[kind]:
        raise UsageError(f"device={name} does not exist. The last one is {kind}:{counts[kind] - 1}.")
    return torch.device(name.lower())


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """Lets settings name modules in the folder that the run was started from, or in the present one."""
    before = sys.path.copy()
    sys.path += [str(folder), str(Path.cwd())]
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = before


def _reward_rule(config: Config, task: Task) -> RewardRule:
    settings = config.reward
    if settings.potential is None:
        return RewardRule(settings.clip, settings.scale)
    potential = import_named("reward.potential", settings.potential)
    example = task.observations.space.sample()
    try:
        float(potential(example))
    except (TypeError, ValueError, IndexError, KeyError) as error:
        raise UsageError(
            f"reward.potential={settings.potential} must map one observation of {task.name} to a number: {error}"
        ) from error
    return RewardRule(settings.clip, settings.scale, lambda row: potential(task.observations.unpack(row)))
