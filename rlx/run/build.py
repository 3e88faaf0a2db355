"""From checked settings to an algorithm that is ready to train. Nothing here writes to disk."""

import sys
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import nn

from rlx.algorithms.base import Algorithm, Setup
from rlx.backend.runtime import Execution
from rlx.config.schema import AUTO_COUNTS, MACHINE_KEYS, USUAL_BUDGET, Config, auto_period
from rlx.config.validate import check_component
from rlx.core.errors import UsageError, describe, did_you_mean
from rlx.core.global_random import GENERATORS, RandomState
from rlx.core.imports import import_named
from rlx.core.machine import refuse_beyond_memory, usable_cores
from rlx.envs.rewards import RewardRule
from rlx.envs.task import Task
from rlx.evaluation.episodes import Evaluator
from rlx.replay.buffer import Replay

# Below this many multiplications a second thread gains little, and loses much when the cores are shared.
_COST_WORTH_THREADS = 20e6
_COST_WORTH_A_GPU = 20e6
_MOST_THREADS = 8
_BYTES_PER_COPY = 1_000  # Of an environment, at the least.
_STEPS_WORTH_COMPILING = 20_000  # Of all seeds together. It takes about a second.
_EXECUTIONS: dict[bool | str, Execution] = {"eager": "eager", False: "traced", True: "compiled"}


@dataclass(frozen=True)
class Parts:
    config: Config  # With every value in its plain form, and `auto` decided.
    algorithm: Algorithm
    evaluator: Evaluator

    @property
    def disk_needed(self) -> int:
        """The last checkpoint stays until the next is whole."""
        return 2 * self.algorithm.nbytes(self.config.steps)


def build(config: Config, cores: int | None = None, *, trains: bool = True) -> Parts:
    """`cores` is what `threads=auto` may take, where the machine is shared with other jobs."""
    automatic = [key for key in MACHINE_KEYS if getattr(config, key) == "auto" or key in config.automatic]
    config = config.model_copy(update={"automatic": automatic})
    try:
        parts = _build_on(choose_device(config.device), config, cores, trains)
        if config.device == "auto" and parts.algorithm.update_cost() >= _COST_WORTH_A_GPU and torch.cuda.is_available():
            parts = _build_on(torch.device("cuda"), config, cores, trains)
    except MemoryError as error:
        raise UsageError(f"These settings need more memory than there is: {describe(error)}") from error
    return parts


def _build_on(device: torch.device, config: Config, cores: int | None, trains: bool) -> Parts:
    components = {
        "algo": check_component(config, "algo", Algorithm, "setup"),
        "env": check_component(config, "env", Task),
        "network": check_component(config, "network", nn.Module, "input_shape", "task"),
        "replay": check_component(config, "replay", Replay, "spec"),
    }
    most_threads = min(cores or usable_cores(), _MOST_THREADS) if config.threads == "auto" else config.threads
    task: Task = components["env"]()
    # A stored `threads` that was automatic is what suits the network, and says nothing of the cores.
    task.cores = (cores or usable_cores()) if "threads" in config.automatic else most_threads
    task.planned_steps = (config.steps or USUAL_BUDGET) * config.seeds if trains else 0
    copy_bytes = _BYTES_PER_COPY + 3 * task.observations.nbytes
    refuse_beyond_memory(
        config.seeds * task.num_envs * copy_bytes, "Stepping the environments", "env.num_envs or seeds"
    )
    cast(type[Algorithm], components["algo"].target).check_task(config.names["algo"], task)
    rewards = _reward_rule(config, task)
    setup = Setup(
        name=config.names["algo"],
        task=task,
        seeds=config.seed_list,
        network=components["network"],
        replay=components["replay"],
        rewards=rewards,
        device=device,
        threads=most_threads,
        execution=_EXECUTIONS[compiles := _compiles(config, device)],
        is_users=not all(components[group].target.__module__.startswith("rlx.") for group in ("algo", "network")),
        episodes=config.episodes,
        only_episodes=config.unit == "episodes" if config.unit else bool(config.episodes and not config.steps),
        trains=trains,
    )
    with RandomState(list(GENERATORS) if setup.is_users else [], 0):  # So that a constructor's draws repeat.
        algorithm: Algorithm = components["algo"](setup=setup)
    if config.episodes and algorithm.unit not in ("steps", "episodes"):
        raise UsageError(f"algo={setup.name} plays no episodes. Give its budget as steps=…, in {algorithm.unit}.")

    is_small = algorithm.update_cost() < _COST_WORTH_THREADS and algorithm.torch_users == 1
    decided: dict[str, Any] = {"device": str(device), "compile": compiles, "unit": algorithm.unit}
    decided["threads"] = 1 if config.threads == "auto" and is_small else most_threads
    for group, component in components.items():
        arguments = component.arguments.model_dump(mode="json", exclude_unset=True)
        decided[group] = {"_target_": getattr(config, group)["_target_"]} | arguments
    decided["env"] |= task.pinned
    evaluator = Evaluator(
        task,
        rewards,
        algorithm.gamma,
        **config.eval.model_dump(exclude={"every"}),
        threads=most_threads,
        measures_values=algorithm.predicts_values,
        can_sample=algorithm.can_sample,
        state_size=algorithm.state_size,
    )
    return Parts(_with_periods_decided(config.model_copy(update=decided)), algorithm, evaluator)


def _compiles(config: Config, device: torch.device) -> bool | str:
    """The fast paths have run on Linux's CPUs alone, so elsewhere they must be asked for."""
    if config.compile != "auto":
        return config.compile
    steps = (config.steps or USUAL_BUDGET) * config.seeds
    return (device.type, sys.platform) == ("cpu", "linux") and steps >= _STEPS_WORTH_COMPILING


def _with_periods_decided(config: Config) -> Config:
    sections = {
        name: section.model_copy(update={"every": auto_period(name, config.budget)})
        for name in AUTO_COUNTS
        if (section := getattr(config, name)).every == "auto"
    }
    return config.model_copy(update=sections)


def choose_device(name: str) -> torch.device:
    kind, _, index = name.lower().partition(":")
    if kind in ("auto", "cpu") and not index:  # `auto` starts here, and moves once the work is known to be large.
        return torch.device("cpu")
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


def _reward_rule(config: Config, task: Task) -> RewardRule:
    settings = config.reward
    if settings.potential is None:
        return RewardRule(settings.clip, settings.scale)
    if task.agent_names:
        raise UsageError("reward.potential shapes the reward of a single agent. Leave it out.")
    potential = import_named("reward.potential", settings.potential)
    example = task.observations.space.sample()
    try:
        float(potential(example))
    except (TypeError, ValueError, IndexError, KeyError) as error:
        raise UsageError(
            f"reward.potential={settings.potential} must map one observation of {task.name} to a number: {error}"
        ) from error
    return RewardRule(settings.clip, settings.scale, lambda row: potential(task.observations.unpack(row)))
