"""Callbacks, as users write them."""

import random
import signal
from pathlib import Path

import numpy as np
import torch

import rlx


class Counts(rlx.Callback):
    def __init__(self, by: int = 1):
        self.by, self.count, self.steps = by, 0, []

    def on_log(self, run):
        self.count += self.by
        self.steps.append(run.step)
        run.log("my/count", self.count)
        run.log("my/sum", {run.seeds[-1]: sum(self.steps)})


class Breaks:
    """It raises for as long as the file `broken` is there."""

    def __init__(self, event="evaluation"):
        setattr(self, f"on_{event}", self.check)

    def check(self, run):
        if Path("broken").exists():
            raise KeyError("oops")


class FromBaselines:
    def on_step(self):
        return True


class NeedsMore:
    def on_log(self, run, more):
        pass


class CannotStart(rlx.Callback):
    def __init__(self):
        raise OSError("no camera")


def draws(run):
    run.log("my/draw", random.random() + np.random.rand() + torch.rand(()))


def dies(run):
    if run.step >= 500 and Path("broken").exists():
        signal.raise_signal(signal.SIGKILL)


def stops(run, at=160):
    if run.step >= at:
        run.stop("enough")
