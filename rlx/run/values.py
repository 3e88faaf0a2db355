"""Writes the result of a tabular method: values.csv and, for a grid, its picture."""

import io

import numpy as np

from rlx.algorithms.base import ValueTable
from rlx.core.spreadsheet import write_csv
from rlx.envs.grid_picture import draw_grid
from rlx.envs.task import Task
from rlx.run.folder import RunFolder
from rlx.run.metrics import MetricsLog


def write_values(
    table: ValueTable, task: Task, seeds: list[int], run: RunFolder, metrics: MetricsLog, step: int
) -> None:
    """Seeds that share a folder share a file, and their picture has the mean value and the commonest action."""
    model = task.model
    values = np.where(model.is_final, 0.0, table.values) if model else table.values
    names = model.action_labels if model else range(task.first_action, task.first_action + task.actions)
    for folder, positions in run.seed_folders(seeds).items():
        is_shared = len(positions) > 1
        rows = (
            (seeds[position], label, value, names[action])[not is_shared :]
            for position in positions
            for label, value, action in zip(
                table.labels, values[position].tolist(), table.actions[position].tolist(), strict=True
            )
        )
        write_csv(folder / "values.csv", ("seed", "state", "value", "action")[not is_shared :], rows)
        if model and model.grid:
            votes = [(table.actions[positions] == action).sum(axis=0) for action in range(model.actions)]
            picture = draw_grid(model.grid, values[positions].mean(axis=0), ~model.is_live, np.argmax(votes, axis=0))
            picture.save(png := io.BytesIO(), "PNG")
            (folder / "values.png").write_bytes(png.getvalue())
            metrics.event_files[folder].add_image(step, "value/grid", png.getvalue())
