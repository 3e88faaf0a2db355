"""From format 1 to 2: each family kept its networks and optimisers in its own way, and now a backend has them all.

Where seeds ran as one batched product, format 1 also held a matrix of 16 rows or more transposed.
"""

from typing import Any, NamedTuple

import numpy as np

from rlx.core.state import ArrayInMemory, Deferred
from rlx.core.types import Array

Tree = dict[str, Any]

_POLICY_METRICS = ("loss", "entropy", "approx_kl", "clip_fraction")


class _Trained(NamedTuple):
    network: Tree
    learner: Tree
    sums: dict[str, Array]  # By metric, for each seed.
    summed: Array | int


def move_networks_to_backend(algorithm: Tree, policy: Tree) -> None:
    """`policy` has the arrays of the last policy, by name."""
    copies: list[Tree] = []
    is_board = "_learner" in (algorithm.get("policy") or {})
    if is_board:
        trained = [_board_model(algorithm.pop(name)) for name in ("cloned", "policy", "value") if name in algorithm]
        for copy in algorithm.get("_pool", {}).get("_copies", []):
            copy["attributes"] = []
    elif "groups" in algorithm:
        trained = [_policy_update(group[role]) for group in algorithm["groups"] for role in ("actor", "critic")]
    elif "target" in algorithm.get("update", {}):
        update = algorithm.pop("update")
        sums = dict(zip(("loss", "td_error"), update["_sums"].read().mean(axis=(2, 3)), strict=True))
        trained = [_Trained(update["network"], update["learner"], sums, update["_summed"])]
        copies = list(filter(None, (update["target"], algorithm.pop("policy")["_average"])))
        support = Deferred(lambda live: live and _in_memory(live.get_state()))
        algorithm |= {"_noise": update["noise"], "_target_noise": update["_target_noise"], "_support": support}
    elif "learner" in algorithm.get("update", {}):
        algorithm["_model"] = algorithm.pop("update")
        trained = [_policy_update(algorithm["_model"])]
    else:
        return
    algorithm["backend"] = Deferred(lambda backend: _backend(backend, trained, copies, None if is_board else policy))


def _board_model(model: Tree) -> _Trained:
    sums = dict(zip(("policy_loss", "value_loss"), model["_sums"].read().T, strict=True))
    return _Trained(model["network"], model["_learner"], sums, model["_summed"])


def _policy_update(update: Tree) -> _Trained:
    sums = dict(zip(_POLICY_METRICS, update["_sums"].read(), strict=False))
    return _Trained(update["network"], update["learner"], sums, update["_summed"].read())


def _backend(live: Any, trained: list[_Trained], copies: list[Tree], policy: Tree | None) -> Tree:
    stacks = dict(zip(live.stacks, [*(one.network for one in trained), *copies], strict=True))
    first = "average" if "average" in stacks else next(iter(stacks))
    is_transposed = policy is not None and _is_transposed(live.stacks[first], stacks[first]["weights"].read(), policy)

    def flat(name: str, stored: Any) -> ArrayInMemory:
        return ArrayInMemory(_untransposed(live.stacks[name], stored.read()) if is_transposed else stored.read())

    updates = []
    for name, update, (_, learner, sums, count) in zip(stacks, live.updates, trained, strict=False):
        if "loss" not in sums:  # A board model's is the sum of the terms that it fits.
            if len(trained) > 1:
                del sums["policy_loss" if name == "value" else "value_loss"]
            sums = {"loss": np.sum([*sums.values()], axis=0)} | sums
        table = np.zeros_like(update.get_state()["_sums"])
        table[:, : len(sums), 0], table[:, : len(sums), 1] = np.transpose([*sums.values()]), np.reshape(count, (-1, 1))
        steps = learner["_steps"].read()
        optimiser = {key: {name: flat(name, learner[key])} for key in ("_mean", "_mean_square")}
        updates.append(
            {
                "optimiser": optimiser | {"_steps": ArrayInMemory(np.full(len(table), steps))},
                "_calls": int(steps),
                "_metrics": list(sums),
                "_sums": ArrayInMemory(table),
            }
        )
    randomness: list[Tree] = [{} for _ in live.runtime.randomness]
    return {
        "stacks": {name: x | {"weights": flat(name, x["weights"]), "attributes": []} for name, x in stacks.items()},
        "updates": updates,
        "runtime": {"_retraces": 0, "_eager_cause": None, "randomness": randomness, "attributes": {}},
    }


def _matrices(stack: Any) -> dict[str, tuple[slice, tuple[int, int]]]:
    """Those that may be transposed, with their places in a row of weights."""
    return {
        name: (slice(offset, offset + shape.numel()), tuple(shape))
        for name, (shape, _, offset) in stack.places.items()
        if len(shape) == 2 and shape[0] >= 16 and shape[1] > 1
    }


def _untransposed(stack: Any, weights: Array) -> Array:
    weights = weights.copy()
    for place, (rows, columns) in _matrices(stack).values():
        weights[:, place] = weights[:, place].reshape(-1, columns, rows).mT.reshape(len(weights), -1)
    return weights


def _is_transposed(stack: Any, weights: Array, policy: Tree) -> bool:
    """It followed from a flag in the torso's class, which may be gone. The policy has the same matrices by shape."""
    for name, (place, _) in _matrices(stack).items():
        own = next(array for key, array in policy.items() if f".{key}".endswith(f".{name}")).read()
        as_is, turned = (
            np.count_nonzero(flat[:, place] == own.reshape(len(own), -1))
            for flat in (weights, _untransposed(stack, weights))
        )
        if as_is != turned:
            return bool(turned > as_is)
    torso = stack.modules[0].features.torso
    return getattr(torso, "recordable", any(cls.__name__ == "MLP" for cls in type(torso).__mro__))


def _in_memory(state: Tree) -> Tree:
    return {name: ArrayInMemory(x.copy()) if isinstance(x, np.ndarray) else x for name, x in state.items()}
