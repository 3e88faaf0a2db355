"""From format 1 to 2. Each function changes its file's content in place."""

from typing import Any

import numpy as np

from rlx.core.state import ArrayInMemory, Deferred
from rlx.run.storage.migrations.format_1_networks import move_networks_to_backend

_MOVED_MODULES = {
    f"rlx.{package}.{old}": f"rlx.{package}.{new}"
    for package, moves in {
        "algorithms": {
            "on_policy": "policy_gradient",
            "cloning": "policy_gradient.cloning",
            "multi_agent": "multi_agent.algorithm",
            "tabular": "tabular.learner",
            "planning": "tabular.planner",
            "alphago": "board.alphago",
            "alphazero": "board.alphazero",
        },
        "envs": {
            **{name: f"adapters.{name}" for name in ("gym", "atari", "zoo")},
            **{name: f"builtin.{name}" for name in ("board", "cards", "matrix", "textbook")},
            "mdp_file": "mdp.file",
        },
    }.items()
    for old, new in moves.items()
}
_RENAMED_KEYS = {
    "_standings": "_status",
    "_signals": "_advantages",
    "_legal": "_action_mask",
    "legal": "action_mask",
    "next_legal": "next_action_mask",
}
_NO_MEMORY = Deferred(ArrayInMemory)  # The live state, which is empty.


def config(settings: dict[str, Any]) -> None:
    if settings["env"]["_target_"] == "rlx.envs.gym:GymTask":
        settings["env"]["action_mask"] = "info"  # No other mask was read, so the network has no other.
        settings["env"] |= {"wrappers": [], "frame_stack": 1}  # So that it compares as equal to a new run.
    for group in (settings["algo"], settings["env"]):
        module, colon, name = group["_target_"].partition(":")
        group["_target_"] = _MOVED_MODULES.get(module, module) + colon + name
    typed = {line.lstrip("+").partition("=")[0] for line in settings["overrides"] if not line.endswith("=auto")}
    settings["automatic"] = [key for key in ("device", "threads", "compile") if key not in typed]


def sweep(content: dict[str, Any]) -> None:
    content |= {"jobs": None, "pending": {}}


def checkpoint(tree: dict[str, Any]) -> None:
    _rename_keys(tree)
    tree["_process"] = tree.pop("_torch") | {"_other_states": {}}
    sizes = tree["_metrics"]["_sizes"]
    tree["_metrics"]["_sizes"] = {name: size for name, size in sizes.items() if not name.endswith(".csv")}
    if collector := tree["algorithm"].get("collector"):
        _journal(collector["_journal"], collector["_returns"].read().shape)
        collector["observation"] = _as_bytes_if_needed(collector["observation"])
    pairs = (tree["algorithm"].get("replay") or {}).get("_observations", {})
    for ring in filter(None, map(pairs.get, ("_before", "_after"))):
        ring["_filled"] = _as_bytes_if_needed(ring["_filled"])
    status = tree["_status"]
    status["_attributes"] = {which: [{} for _ in status["failures"]] for which in ("last", "best")}
    move_networks_to_backend(tree["algorithm"], status["_policies"]["last"])
    tree["algorithm"]["_own"] = {}
    tree["algorithm"]["_state"] = _NO_MEMORY
    for group in tree["algorithm"].get("groups", ()):
        group["_critic_state"] = _NO_MEMORY


def policy(content: dict[str, Any]) -> None:
    content["attributes"] = [{} for _ in content["seeds"]]


def _rename_keys(tree: Any) -> None:
    if isinstance(tree, dict):
        tree |= {new: tree.pop(old) for old, new in _RENAMED_KEYS.items() if old in tree}
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            _rename_keys(branch)


def _as_bytes_if_needed(stored: Any) -> Deferred:
    """Grey and stacked images were kept as floats."""
    return Deferred(lambda live: ArrayInMemory(stored.read()) if live.dtype == np.uint8 else stored)


def _journal(journal: dict[str, Any], reward_shape: tuple[int, ...]) -> None:
    """It kept no earlier episode, and no outcomes. A reward of NaN stands for one that is not known."""
    journal |= {"_earlier_seeds": journal["_seeds"], "_earlier_at": journal["_seeded_at"]}
    if table := journal["_action_table"]:
        steps = len(table["rows"].read())
        never = ArrayInMemory(np.zeros((steps, reward_shape[0]), bool))
        table |= {
            "reward": ArrayInMemory(np.full((steps, *reward_shape), np.nan)),
            "terminated": never,
            "truncated": never,
        }
