"""`init=RUN`: a new run starts from the weights in another's policy files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rlx.algorithms.base import ActsForAgents, Algorithm
from rlx.algorithms.warm_start import follow_policies
from rlx.config.schema import Config, as_typed, flatten
from rlx.core.errors import UsageError
from rlx.run.build import Parts
from rlx.run.storage.policies import StoredPolicy, as_on_disk, parse_policy_path, read_policies

Shapes = dict[str, tuple[int, ...]]

_CRITIC = "critic"
# Under another value of one of these, weights of the same shape are another policy.
_MEANING_KEYS = (
    *("network.activation", "network.bins", "network.bounds", "env.rescale"),
    *("algo.distribution", "algo.v_min", "algo.v_max", "algo.value_scale", "algo.prior_scale"),
)
_SHAPE_KEYS = (
    *("network.", "env.frame_stack", "env.wrappers", "algo.dueling", "algo.heads", "algo.atoms", "algo.noisy"),
    *("algo.normalise_observations", "algo.normalise_returns"),
)


def initialise(parts: Parts) -> str | None:
    """Load the weights that `init` names, if it names any. Returns what to tell the user."""
    config, algorithm = parts.config, parts.algorithm
    if config.init is None:
        return None
    try:
        source, policies = _read(Path(config.init), config.seed_list)
    except UsageError as error:
        raise UsageError(f"init cannot be read: {error}") from error
    tensors = algorithm.policies()
    given = {name: array.shape for name, array in policies[0].weights.items()}
    needed = {name: tuple(tensor.shape[1:]) for name, tensor in tensors.items()}
    fresh = _parts_left_fresh(given, needed, algorithm)
    names = [name for name in needed if _part_of(name) not in fresh]
    _refuse_misfit(source, config, _without(given, fresh), _without(needed, fresh))

    for seed_index, policy in enumerate(policies):
        for name in names:
            tensors[name][seed_index] = torch.as_tensor(policy.weights[name])
        for network, stack in algorithm.policy_networks().items():
            stack.set_attributes(seed_index, as_on_disk(policy.attributes.get(network, {})))
    follow_policies(algorithm, step := max(policy.step for policy in policies))

    seeds = list(dict.fromkeys(policy.seed for policy in policies))
    shown = f"seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds[:10]))}{', …' * (len(seeds) > 10)}"
    afresh = sorted(fresh & set(map(_part_of, needed)))
    remark = f"Starting from the {policies[0].which} policy of {source.run_dir}: {shown}, at step {step:,}."
    return remark + f" Untrained, since that has none like it: {', '.join(afresh)}." * bool(afresh)


def _read(path: Path, seeds: list[int]) -> tuple[Config, list[StoredPolicy]]:
    """A seed takes the source's seed of its own number, or else one by its number alone, as it would by itself."""
    run, named_seed, which = parse_policy_path(path)
    source, _ = run.read_config()
    sound = [summary["seed"] for summary in run.summaries(source.seed_list) if not _has_diverged(summary)]
    if not (offered := sound if named_seed is None else [named_seed]):
        raise UsageError(f"Every seed of {run.path} has failed. Name one's policy_best.npz, or choose another run.")
    chosen = [seed if seed in offered else offered[(seed - source.seed) % len(offered)] for seed in seeds]
    stored = read_policies(run, source, chosen, which or "last")
    return source, [stored[seed] for seed in chosen]


def _has_diverged(summary: dict[str, Any]) -> bool:
    return summary["status"] == "failed" and not summary.get("can_resume")


def _part_of(name: str) -> str:
    """A network, or a first one's submodule. A critic's torso, its head and its unit of value are one part."""
    first = name.partition(".")[0]
    return _CRITIC if _CRITIC in first or name == "scale" else first


def _parts_left_fresh(given: Shapes, needed: Shapes, algorithm: Algorithm) -> set[str]:
    """The policy does without these: a critic of another make, a twin of Q, and a network that the source lacks."""
    names: defaultdict[str, list[set[str]]] = defaultdict(lambda: [set(), set()])
    for side, shapes in enumerate((given, needed)):
        for name in shapes:
            names[_part_of(name)][side].add(name)
    further = [] if isinstance(algorithm, ActsForAgents) else list(algorithm.policy_networks())[1:]
    critic = {_CRITIC} if names[_CRITIC][0] != names[_CRITIC][1] else set()
    twins = {part for part, sides in names.items() if re.fullmatch(r"q\d+", part) and not all(sides)}
    return critic | twins | {network for network in further if network in names and not names[network][0]}


def _without(shapes: Shapes, parts: set[str]) -> Shapes:
    return {name: shape for name, shape in shapes.items() if _part_of(name) not in parts}


def _refuse_misfit(source: Config, config: Config, given: Shapes, needed: Shapes) -> None:
    theirs, ours = (flatten(one.model_dump(include={"algo", "env", "network"})) for one in (source, config))
    misfits = list(_misfits(given, needed))
    if misfits:  # An earlier release's run lacks the switches that came later, and had them off.
        theirs = {key: False for key in ours if ours[key] is True and _is_same_class(key, theirs, ours)} | theirs
    keys = (*_MEANING_KEYS, *(_SHAPE_KEYS if misfits else ()))
    differing = [key for key in theirs if key.startswith(keys) and ours.get(key, theirs[key]) != theirs[key]]
    if not misfits and not differing:
        return
    cause = misfits[0] if misfits else f"its weights were trained with another {differing[0]}"
    more = f", and {len(misfits) - 1} more tensor(s) differ" * (len(misfits) > 1)
    choice = []
    if "network._target_" in differing:  # All of that network's settings, since its defaults may not be the source's.
        choice, is_own = [f"network={source.names['network']}"], source.names["network"] == "custom"
        of_network = [key for key in theirs if key.startswith("network.") and (is_own or key != "network._target_")]
        differing = of_network + [key for key in differing if not key.startswith("network.")]
    fix = " ".join([*choice, *(f"{key}={as_typed(theirs[key])}" for key in differing)])
    raise UsageError(
        f"init={config.init} does not fit this run: {cause}{more}. "
        f"That is algo={source.names['algo']} on {source.environment}; "
        + (
            f"match it with {fix}."
            if fix
            else "choose a run of a related algorithm, with these observations and actions."
        )
    )


def _is_same_class(key: str, theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> bool:
    target = f"{key.partition('.')[0]}._target_"
    return theirs[target] == ours[target]


def _misfits(given: Shapes, needed: Shapes) -> Iterator[str]:
    for name in needed:
        if name in given and given[name] != needed[name] and max(np.prod(given[name]), np.prod(needed[name])):
            yield f"{name} is shaped {list(given[name])} there and {list(needed[name])} here"
    yield from (f"it has no {name}" for name in needed if name not in given)
    yield from (f"this run has no place for its {name}" for name in given if name not in needed)
