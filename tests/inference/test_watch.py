import re

import pygame
import pytest

from helpers import train


@pytest.fixture
def run():
    return train("steps=32", "eval.episodes=1").path


def test_with_no_display_it_offers_the_video(run, cli, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    status, output = cli("watch", run, "checkpoint=best", "speed=2")
    assert (status, f"rlx eval {run} checkpoint=best episodes=1" in output) == (2, True)


def test_it_plays_evaluations_episodes_until_the_window_is_closed(run, cli, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    _, output = cli("watch", run, "episodes=2", "speed=1000")
    first, _ = re.findall(r"return (\d+)", output)
    assert f"{first}.00" in cli("eval", run, "episodes=1", "video=false")[1]

    monkeypatch.setattr(pygame.event, "get", lambda: [pygame.Event(pygame.QUIT)])
    assert cli("watch", run) == (0, "")
