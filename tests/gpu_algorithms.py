"""Losses that a CUDA graph could get wrong."""

import torch

from rlx import DQN


class ChangesRewards(DQN):
    def loss(self, networks, batch):
        return super().loss(networks, batch._replace(reward=self.changed(batch.reward)))


class Jitters(ChangesRewards):
    def changed(self, reward):
        return torch.tensor(0.5) * reward + 3 * torch.randn_like(reward)


class DrawsOnCpu(ChangesRewards):
    def changed(self, reward):
        return reward * torch.randn(())


class CopiesFromCpu(ChangesRewards):
    def changed(self, reward):
        return reward * torch.tensor([2.0], device=reward.device)


class KeepsOnCpu(ChangesRewards):
    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        self.scale = torch.ones(())

    def iterate(self, until):
        self.scale -= 0.02
        super().iterate(until)

    def changed(self, reward):
        return reward * self.scale
