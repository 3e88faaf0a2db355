"""Overestimation does harm only where it is uneven: the same bias is added to exact Q-values in two ways."""

from collections.abc import Iterator

import numpy as np

from rlx.core.errors import UsageError
from rlx.core.streams import stream
from rlx.core.tables import table
from rlx.envs.mdp.bellman import Bellman
from rlx.run.build import Parts

_MOST_NUMBERS, _MOST_DRAWS = 2_000_000, 1_000


def explain_bias(parts: Parts, size: float | None) -> Iterator[str]:
    """`size` is the mean bias. By default it is twice the usual gap between the best action and the next."""
    task, gamma = parts.evaluator.task, parts.algorithm.gamma
    if not (model := task.model):
        raise UsageError(f"rlx explain bias needs exact values, and {task.name} has no model. Try env=gridworld.")
    bellman = Bellman(task, parts.evaluator.rewards, gamma)
    values = bellman.optimal_values()
    q, is_best = bellman.action_values(values), bellman.best_actions(values)
    states = np.flatnonzero(model.is_live & (model.action_mask & ~is_best).any(axis=1))
    if not len(states):
        raise UsageError(f"In {task.name} no action is worse than another, so no bias can do harm. Try env=gridworld.")
    q, is_best = q[states], is_best[states]
    regret = q.max(axis=1, keepdims=True) - q
    size = size or 2 * float(np.median(regret.min(axis=1, where=~is_best, initial=np.inf)))
    draws = int(np.clip(_MOST_NUMBERS // q.size, 1, _MOST_DRAWS))
    uneven = stream(parts.config.seed, "bias").uniform(0, 2 * size, (draws, *q.shape))
    biases = {"none": np.zeros_like(uneven), "equal": np.full_like(uneven, size), "uneven": uneven}
    choices = {name: (q + bias).argmax(axis=-1) for name, bias in biases.items()}
    is_wrong = {name: ~is_best[np.arange(len(q)), chosen] for name, chosen in choices.items()}

    draw, shown = np.unravel_index(is_wrong["uneven"].argmax(), is_wrong["uneven"].shape)
    legal = np.flatnonzero(np.isfinite(q[shown])).tolist()
    yield (
        f"The exact Q-values of {task.name} are raised by {size:.3g}: equally, or each by a random amount from 0 to "
        f"{2 * size:.3g}.\nOne draw, in the state {model.state_name(states[shown])}:\n"
    )
    rows = [
        [name, *(f"{x:.2f}" for x in (q + bias[draw])[shown, legal]), model.action_name(choices[name][draw, shown])]
        for name, bias in biases.items()
    ]
    yield table(["bias", *(f"Q({model.action_name(a)})" for a in legal), "choice"], rows, left=[0, len(legal) + 1])
    yield f"\nOver {draws:,} draws, in the {len(states):,} states where the choice matters:\n"
    rows = [
        [
            name,
            f"{bias.mean():.2f}",
            f"{is_wrong[name].mean():.1%}",
            f"{regret[np.arange(len(q)), choices[name]].mean():.3f}",
        ]
        for name, bias in biases.items()
    ]
    yield table(["bias", "mean bias", "wrong choices", "value lost by a choice"], rows, left=[0])
