"""Writes the result of a tabular method: values.csv, a small task's blackboard, and a grid's picture."""

import io

import numpy as np

from rlx.algorithms.base import ValueTable
from rlx.core.spreadsheet import write_csv
from rlx.envs.mdp.grid_picture import draw_grid
from rlx.envs.task import Task
from rlx.run.logs.blackboard import blackboard
from rlx.run.logs.metrics import MetricsLog
from rlx.run.storage.folder import BLACKBOARD_FILE, RunFolder


def write_values(
    table: ValueTable, task: Task, seeds: list[int], run: RunFolder, metrics: MetricsLog, step: int
) -> None:
    """Seeds that share a folder share a file, and their picture has the mean value and the commonest action."""
    model = task.model
    values = np.where(model.is_final, 0.0, table.values) if model else table.values
    names = model.action_labels if model else range(task.first_action, task.first_action + task.actions)
    for folder, seed_indices in run.seed_folders(seeds).items():
        is_shared = len(seed_indices) > 1
        rows = (
            (seeds[seed_index], label, value, names[action])[not is_shared :]
            for seed_index in seed_indices
            for label, value, action in zip(
                table.labels, values[seed_index].tolist(), table.actions[seed_index].tolist(), strict=True
            )
        )
        write_csv(folder / "values.csv", ("seed", "state", "value", "action")[not is_shared :], rows)
        if not is_shared and (text := blackboard(table, task, seed_indices[0])):
            (folder / BLACKBOARD_FILE).write_text(text, "utf-8")
        if model and model.grid:
            votes = [(table.actions[seed_indices] == action).sum(axis=0) for action in range(model.actions)]
            picture = draw_grid(model.grid, values[seed_indices].mean(axis=0), ~model.is_live, np.argmax(votes, axis=0))
            picture.save(png := io.BytesIO(), "PNG")
            (folder / "values.png").write_bytes(png.getvalue())
            metrics.event_files[folder].add_image(step, "value/grid", png.getvalue())
