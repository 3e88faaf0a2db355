"""A small task's V, Q and policy, as one would write them on a board."""

import numpy as np

from rlx.algorithms.base import ValueTable
from rlx.core.tables import table
from rlx.envs.task import Task

_MOST_STATES, _MOST_ACTIONS = 100, 12
_ARROWS = {"up": "↑", "right": "→", "down": "↓", "left": "←"}
_TIE = 1e-9


def blackboard(result: ValueTable, task: Task, seed_index: int) -> str | None:
    """None for a task that is too large to read."""
    model, (states, actions) = task.model, result.q.shape[1:]
    if states > _MOST_STATES or actions > _MOST_ACTIONS:
        return None
    values, q, is_legal = result.values[seed_index], result.q[seed_index], result.action_mask[seed_index]
    names = [model.action_name(a) if model else str(a + task.first_action) for a in range(actions)]
    chosen = np.take_along_axis(q, result.actions[seed_index, :, None], axis=1)
    is_best = is_legal & (np.abs(q - chosen) <= _TIE * np.abs(chosen).clip(min=1))
    policy = [[name for name, best in zip(names, row, strict=True) if best] for row in is_best]
    is_live = model.is_live if model else np.ones(states, bool)

    rows = [
        [
            model.state_name(state) if model else str(result.labels[state]),
            _number(values[state]),
            *(_number(value) if legal else "-" for value, legal in zip(q[state], is_legal[state], strict=True)),
            " or ".join(policy[state]),
        ]
        for state in np.flatnonzero(is_live).tolist()
    ]
    header = ["state", "V", *(f"Q({name})" for name in names), "best action"]
    width = len(header) if actions > 1 else 2  # With no choice, Q is V.
    parts = [table(header[:width], [row[:width] for row in rows], left=[0, actions + 2])]
    if model and model.grid and model.grid.moves:
        arrows = ["".join(map(_ARROWS.__getitem__, best)) for best in policy]
        for title, cells in (("V", list(map(_number, values))), ("Best actions", arrows)):
            first, *others = np.where(is_live, cells, "·").reshape(model.grid[:2]).tolist()
            parts.append(f"{title}:\n{table(first, others)}")
    return "\n\n".join(parts) + "\n"


def _number(value: float) -> str:
    return f"{value:z.2f}"
