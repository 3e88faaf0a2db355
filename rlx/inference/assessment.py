"""Measures a saved policy, on episodes that played no part in choosing it."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rlx.analysis.atari_scores import human_normalised
from rlx.analysis.statistics import mean
from rlx.core.errors import UsageError, describe
from rlx.core.streams import SEED_LIMIT, Streams
from rlx.inference.off_screen import lacks_display
from rlx.inference.policy import Policy
from rlx.run.storage.archive import replacing

_OCCASION = 0  # Evaluations in training go by their step, which is never 0.
_VIDEO_SECONDS = 120
_VIDEO_WIDTH = 400
_MOST_FRAMES_PER_SECOND = 25


def evaluated_with(policy: Policy, **changes: Any) -> Policy:
    """The same policy, under other evaluation settings. Drawing its actions, or not, gives it other files."""
    parts = policy.parts
    evaluator = replace(parts.evaluator, **changes)
    mark = "" if evaluator.sample == parts.evaluator.sample else "_sampled" if evaluator.sample else "_greedy"
    return replace(policy, parts=replace(parts, evaluator=evaluator), variant=policy.variant + mark)


def assess(policy: Policy) -> dict[str, Any]:
    """Evaluate it, and keep the result beside it."""
    evaluator = policy.parts.evaluator
    with policy.in_use():
        evaluation = evaluator(policy.parts.algorithm.act, [policy.seed], _OCCASION)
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
        "metrics": {tag: float(values[0]) for tag, values in evaluation.metrics().items() if not np.isnan(values[0])},
        "returns": returns.tolist(),
    }
    with replacing(policy.file("eval", ".json")) as file:
        file.write(json.dumps(result, indent=2, default=str).encode() + b"\n")
    return result


def record_video(policy: Policy) -> Path:
    """Save an episode, or its first two minutes, as a GIF. It starts as `assess`'s first does."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return _record_video(policy)
    except UsageError:
        raise
    except Exception as error:
        needs_opengl = lacks_display() and "mujoco" in sys.modules
        advice = " With no display, MuJoCo needs OSMesa: Debian's libosmesa6." * needs_opengl
        raise UsageError(f"{policy.task.name} cannot draw its frames: {describe(error)}.{advice}") from error


def _record_video(policy: Policy) -> Path:
    with policy.in_use(), closing(policy.task.rendered_simulator()) as simulator:
        skip = int(-(-simulator.frames_per_second // _MOST_FRAMES_PER_SECOND))
        steps = min(int(_VIDEO_SECONDS * simulator.frames_per_second), policy.parts.evaluator.limit)

        def pictures() -> Iterator[Image.Image]:
            streams = Streams([policy.seed], "evaluation", _OCCASION, 0)
            simulator.reset({0: int(streams.integers(1, below=SEED_LIMIT)[0, 0])})
            act = policy.parts.evaluator.for_episodes(policy.parts.algorithm.act, streams, 1)
            for step in range(steps):
                if step % skip == 0:
                    yield _shrunk(simulator.picture())
                action, _ = act(simulator.observation, simulator.action_mask)
                outcome = simulator.step(action, np.ones(1, bool))
                if outcome.terminated[0] or outcome.truncated[0]:
                    break
            yield _shrunk(simulator.picture())

        return save_video(policy, pictures(), skip / simulator.frames_per_second)


def save_video(policy: Policy, frames: Iterator[Image.Image], seconds_each: float) -> Path:
    with replacing(path := policy.file("video", ".gif")) as file:
        next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=1000 * seconds_each, loop=0)
    return path


def _shrunk(pixels: Any) -> Image.Image:
    image = Image.fromarray(pixels)
    image.thumbnail((_VIDEO_WIDTH, _VIDEO_WIDTH))
    return image.quantize(method=Image.Quantize.FASTOCTREE)
