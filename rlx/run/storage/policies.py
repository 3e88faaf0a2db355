"""Policy files. Each holds the seeds of one seed folder."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlx.config.schema import Config
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.state import ArrayInMemory, restore
from rlx.core.types import Array
from rlx.run.storage.archive import read_archive, write_archive
from rlx.run.storage.folder import SWEEP_FILE, RunFolder, policy_file_name

_FILE_NAME = re.compile(r"policy_(.+)\.npz")


class StoredPolicy(NamedTuple):
    """One seed's."""

    seed: int
    step: int
    which: str
    folder: Path
    weights: dict[str, Array]
    attributes: dict[str, Any]  # What a user's network or algorithm keeps in Python.


class PolicyPath(NamedTuple):
    """What a path says: a run's folder, and perhaps a seed's folder in it, and a policy file in that."""

    run: RunFolder
    seed: int | None
    which: str | None


def parse_policy_path(path: Path) -> PolicyPath:
    seed = which = None
    if (named := _FILE_NAME.fullmatch(path.name)) and not path.is_dir():
        path, which = path.parent, named[1]
    if (named := re.fullmatch(r"seed_(\d+)|seeds", path.name)) and not RunFolder(path).config_file.exists():
        path, seed = path.parent, int(named[1]) if named[1] else None
    if (path / SWEEP_FILE).exists():
        raise UsageError(f"{path} is a sweep. Give the folder of one of its jobs.")
    return PolicyPath(RunFolder(path), seed, which)


def read_policies(run: RunFolder, config: Config, seeds: Sequence[int], which: str) -> dict[int, StoredPolicy]:
    own = config.seed_list
    for seed in set(seeds) - set(own):
        raise UsageError(f"{run.path} has no seed={seed}. Its seeds are {own[0]} to {own[-1]}.")
    found: dict[int, StoredPolicy] = {}
    for folder, seed_indices in run.seed_folders(own).items():
        if wanted := sorted({own[index] for index in seed_indices}.intersection(seeds)):
            found |= _read_file(folder, wanted, which)
    return found


def _read_file(folder: Path, seeds: list[int], which: str) -> dict[int, StoredPolicy]:
    if not (file := folder / policy_file_name(which)).exists():
        if which in ("last", "best"):
            raise UsageError(
                f"Seed {seeds[0]} has no {which} policy yet, in {folder}. Continue the run with rlx resume."
            )
        names = [named[1] for path in folder.glob("*.npz") if (named := _FILE_NAME.fullmatch(path.name))]
        raise UsageError(f"{folder} has no checkpoint={which}. {did_you_mean(which, {'last', 'best', *names})}")
    with read_archive(file, "policy") as stored:
        content, found = restore(None, stored), {}
        for seed in seeds:
            row = content["seeds"].index(seed)
            weights = {name: array[row] for name, array in content["network"].items()}
            found[seed] = StoredPolicy(seed, content["steps"][row], which, folder, weights, content["attributes"][row])
    return found


def write_policies(
    file: Path, seeds: list[int], steps: list[int], weights: dict[str, Array], attributes: list[dict[str, Any]]
) -> None:
    write_archive(file, {"seeds": seeds, "steps": steps, "network": weights, "attributes": attributes})


def as_on_disk(tree: Any) -> Any:
    """The form in which a tree of plain data and arrays can be restored."""
    if isinstance(tree, dict):
        return {key: as_on_disk(item) for key, item in tree.items()}
    if isinstance(tree, list):
        return list(map(as_on_disk, tree))
    return ArrayInMemory(tree) if isinstance(tree, np.ndarray) else tree
