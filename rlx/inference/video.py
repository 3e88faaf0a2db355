"""A saved policy's play as pictures: in a GIF, or in a window."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import count, islice
from pathlib import Path

import numpy as np
from PIL import Image

from rlx.core.errors import UsageError, describe
from rlx.core.streams import SEED_LIMIT, Streams
from rlx.core.types import Array
from rlx.envs.task import RenderedSimulator
from rlx.inference.assessment import OCCASION
from rlx.inference.off_screen import lacks_display
from rlx.inference.policy import Policy
from rlx.run.storage.archive import replacing

_VIDEO_SECONDS = 120
_VIDEO_WIDTH = 400
_MOST_FRAMES_PER_SECOND = 25
_LEAST_WINDOW_SIDE = 480


def record_video(policy: Policy) -> Path:
    """Save an episode, or its first two minutes, as a GIF. It starts as `assess`'s first does."""
    with _drawing(policy) as simulator:
        skip = int(-(-simulator.frames_per_second // _MOST_FRAMES_PER_SECOND))

        def pictures() -> Iterator[Image.Image]:
            steps = islice(
                _episode(policy, simulator, _streams(policy)), int(_VIDEO_SECONDS * simulator.frames_per_second)
            )
            for step, (_, is_over) in enumerate(steps):
                if step % skip == 0 or is_over:
                    yield _shrunk(simulator.picture())

        return save_video(policy, pictures(), skip / simulator.frames_per_second)


def save_video(policy: Policy, frames: Iterator[Image.Image], seconds_each: float) -> Path:
    with replacing(path := policy.file("video", ".gif")) as file:
        next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=1000 * seconds_each, loop=0)
    return path


def watch(policy: Policy, episodes: int | None, speed: float) -> Iterator[float]:
    """Plays in a window until that is closed, and yields the return of each episode that ends."""
    import pygame

    with _drawing(policy) as simulator:
        streams, clock, window = _streams(policy), pygame.Clock(), None
        try:
            for number in islice(count(1), episodes):
                for score, _ in _episode(policy, simulator, streams):
                    picture = pygame.surfarray.make_surface(simulator.picture().swapaxes(0, 1))
                    if window is None:
                        pygame.display.init()
                        zoom = max(_LEAST_WINDOW_SIDE // max(picture.size), 1)
                        window = pygame.Window(size=(zoom * picture.width, zoom * picture.height), resizable=True)
                    for event in pygame.event.get():
                        if (
                            event.type in (pygame.QUIT, pygame.WINDOWCLOSE)
                            or getattr(event, "key", 0) == pygame.K_ESCAPE
                        ):
                            return
                    screen = window.get_surface()
                    place = picture.get_rect().fit(screen.get_rect())
                    screen.fill("black")
                    screen.blit(pygame.transform.scale(picture, place.size), place)
                    window.title = f"{policy.task.name}: episode {number}, return {score:g}"
                    window.flip()
                    clock.tick(speed * simulator.frames_per_second)
                yield score
        finally:
            if window:
                window.destroy()


@contextmanager
def _drawing(policy: Policy) -> Iterator[RenderedSimulator]:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            policy.in_use(),
            closing(policy.task.rendered_simulator()) as own,
        ):
            yield own
    except UsageError:
        raise
    except Exception as error:
        needs_opengl = lacks_display() and "mujoco" in sys.modules
        advice = " With no display, MuJoCo needs OSMesa: Debian's libosmesa6." * needs_opengl
        raise UsageError(f"{policy.task.name} cannot draw its frames: {describe(error)}.{advice}") from error


def _streams(policy: Policy) -> Streams:
    return Streams([policy.seed], "evaluation", OCCASION, 0)


def _episode(policy: Policy, simulator: RenderedSimulator, streams: Streams) -> Iterator[tuple[float, bool]]:
    """At its start and after each step: the return so far, and whether that is the end."""
    evaluator, score = policy.parts.evaluator, 0.0
    simulator.reset({0: int(streams.integers(1, below=SEED_LIMIT)[0, 0])})
    act = evaluator.for_episodes(policy.parts.algorithm.act, streams, 1)
    yield score, False
    for step in range(1, evaluator.limit + 1):
        action, _ = act(simulator.observation, simulator.action_mask)
        outcome = simulator.step(action, np.ones(1, bool))
        score += float(outcome.reward.mean())  # Over any agents.
        yield score, (is_over := bool(outcome.terminated[0] or outcome.truncated[0] or step == evaluator.limit))
        if is_over:
            return


def _shrunk(pixels: Array) -> Image.Image:
    image = Image.fromarray(pixels)
    image.thumbnail((_VIDEO_WIDTH, _VIDEO_WIDTH))
    return image.quantize(method=Image.Quantize.FASTOCTREE)
