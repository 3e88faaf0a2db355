"""All curves of many runs as one DataFrame."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rlx.analysis.groups import group_records, split
from rlx.analysis.labels import label_groups
from rlx.analysis.records import Curve, read_records
from rlx.analysis.settings import as_cell, differing_keys
from rlx.core.errors import UsageError
from rlx.run.storage.folder import MOST_SEED_FOLDERS


def load_results(*folders: str | Path) -> pd.DataFrame:
    """A row for each logged value of each run in or under the folders, with a column for each setting that differs."""
    if not folders:
        raise UsageError('load_results needs a folder, as in load_results("outputs").')
    records, notes = read_records([Path(folder).expanduser() for folder in folders])
    for note in notes:
        warnings.warn(note, stacklevel=2)
    label_groups(groups := group_records(records))
    keys = [key for key in differing_keys([group.values for group in groups]) if key not in ("name", "algo")]

    seeds: list[dict[str, Any]] = []
    curves: list[tuple[int, str, Curve]] = []  # Each with its position in `seeds`.
    for group in groups:
        settings = {key: as_cell(group.values.get(key)) for key in keys}
        statuses = [(record, record.status) for record in group.records.values()]
        statuses += [(record, "repeat") for record in group.repeats]
        for run, own in split(statuses, lambda pair: pair[0].run).items():
            are_means = own[0][0].config.seeds > MOST_SEED_FOLDERS
            for record, status in [max(own, key=lambda pair: pair[1] != "failed")] if are_means else own:
                curves += [(len(seeds), tag, curve) for tag, curve in record.curves.items()]
                about = {"environment": group.environment, "label": group.label, "name": record.config.name}
                about |= {"algo": record.config.names["algo"], "run": str(run), "status": status}
                seeds.append(about | {"seed": None if are_means else record.seed} | settings)
    return _frame(pd.DataFrame(seeds).astype({"name": "str"}), curves)


def _frame(seeds: pd.DataFrame, curves: list[tuple[int, str, Curve]]) -> pd.DataFrame:
    lengths = np.array([len(curve.steps) for *_, curve in curves], int)
    columns = {
        "step": np.concatenate([np.zeros(0, int), *(curve.steps for *_, curve in curves)]),
        "tag": pd.array([tag for _, tag, _ in curves], "str").repeat(lengths),
        "value": np.concatenate([np.zeros(0), *(curve.values for *_, curve in curves)]),
    }
    if any(curve.standard_errors is not None for *_, curve in curves):
        columns["standard_error"] = np.concatenate(
            [np.full(len(c.steps), np.nan) if c.standard_errors is None else c.standard_errors for *_, c in curves]
        )
        seeds = seeds.astype({"seed": "Int64"})
    rows = seeds.take(np.array([position for position, *_ in curves], int).repeat(lengths)).reset_index(drop=True)
    after_seed = list(seeds.columns).index("seed") + 1
    return pd.concat([rows.iloc[:, :after_seed], pd.DataFrame(columns), rows.iloc[:, after_seed:]], axis=1)
