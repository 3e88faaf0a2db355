"""Turns a loss for one seed, in plain torch, into fast training of all seeds."""

from rlx.backend.adam import Adam
from rlx.backend.backend import Backend
from rlx.backend.loss import Loss, Networks

__all__ = ["Adam", "Backend", "Loss", "Networks"]
