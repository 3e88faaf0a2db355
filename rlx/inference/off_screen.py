"""Lets environments draw their frames with no display. It must come before their libraries are imported."""

import importlib.util
import os
import sys
from ctypes.util import find_library

_MUJOCO_BACKENDS = {"osmesa": "OSMesa", "egl": "EGL"}


def draw_off_screen() -> None:
    # pygame would complain of a missing display or sound card.
    os.environ.update(SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
    if lacks_display() and "MUJOCO_GL" not in os.environ and importlib.util.find_spec("mujoco"):
        for backend, library in _MUJOCO_BACKENDS.items():
            if find_library(library):
                os.environ["MUJOCO_GL"] = backend
                return


def lacks_display() -> bool:
    return sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
