"""Measures a saved policy, on episodes that played no part in choosing it."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from rlx.analysis.atari_scores import human_normalised
from rlx.analysis.statistics import mean
from rlx.inference.policy import Policy
from rlx.run.storage.archive import replacing

OCCASION = 0  # Evaluations in training go by their step, which is never 0.


def evaluated_with(policy: Policy, **changes: Any) -> Policy:
    """The same policy, under other evaluation settings. Drawing its actions, or not, gives it other files."""
    parts = policy.parts
    evaluator = replace(parts.evaluator, **changes)
    mark = "" if evaluator.sample == parts.evaluator.sample else "_sampled" if evaluator.sample else "_greedy"
    return replace(policy, parts=replace(parts, evaluator=evaluator), variant=policy.variant + mark)


def assess(policy: Policy) -> dict[str, Any]:
    """Evaluate it, and keep the result beside it."""
    evaluator, algorithm = policy.parts.evaluator, policy.parts.algorithm
    with policy.in_use():
        evaluation = evaluator(algorithm.act, [policy.seed], OCCASION)
        metrics = evaluation.metrics() | algorithm.value_metrics(evaluator, [policy.seed], OCCASION, None, lambda: None)
    returns = evaluation.returns[0].reshape(evaluator.episodes, -1).mean(axis=1)  # Over any agents.
    average, low, high = (None if np.isnan(part) else float(part) for part in mean(returns))
    game = policy.parts.config.env.get("game")
    result = {
        "seed": policy.seed,
        "checkpoint": policy.which,
        "step": policy.step,
        "sample": evaluator.sample,
        "env": policy.parts.config.env,
        "mean": average,
        "low": low,
        "high": high,
        "human_normalised": human_normalised(game, average) if game and average is not None else None,
        "capped": int(evaluation.capped.sum()),
        "metrics": {tag: float(values[0]) for tag, values in metrics.items() if not np.isnan(values[0])},
        "returns": returns.tolist(),
    }
    with replacing(policy.file("eval", ".json")) as file:
        file.write(json.dumps(result, indent=2, default=str).encode() + b"\n")
    return result
