"""Algorithms written as users write them, with state in plain attributes."""

from collections import deque

import numpy as np
import torch
from torch import nn

from rlx import DQN, Adam, Choice, Loss, OffPolicy, OnPolicy, Schedule, greedy, value_of


class Counts(DQN):
    """Only every second loss counts."""

    calls = 0

    def loss(self, networks, batch):
        self.calls += 1
        return super().loss(networks, batch).value * (self.calls % 2 == 0)


class Average:
    def __init__(self):
        self.value = 1.0


class Normalises(DQN):
    """Its statistics depend on each seed's data."""

    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        self.average, self.total = Average(), torch.ones(())

    def loss(self, networks, batch):
        self.average.value += batch.observation.abs().mean().item()
        self.total += batch.observation.square().mean()
        return super().loss(networks, batch._replace(reward=batch.reward / self.average.value + self.total))


class ReadsTheStep(DQN):
    def loss(self, networks, batch):
        return super().loss(networks, batch._replace(reward=batch.reward * self.steps / 100))


class Scheduled(DQN):
    def __init__(self, setup, *, scale: Schedule, **settings):
        super().__init__(setup, **settings)
        self.scale = self.backend.scheduled(scale)

    def loss(self, networks, batch):
        batch.reward.mul_(self.scale)
        loss = super().loss(networks, batch)
        return Loss(loss.value, scale=self.scale)


class KeepsHistory(DQN):
    """It changes its state between updates, and declares none of it."""

    saved = ()

    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        self.random, self.recent, self.visits, self.bonus = np.random.default_rng(0), deque(maxlen=3), {}, 0.0

    def iterate(self, until):
        self.recent.append(np.float32(self.random.normal()))
        self.visits[self.steps % 3, "key"] = np.arange(self.steps % 5)
        if self.steps % 100 == 0:
            self.bonus = float(sum(self.recent)) + sum(map(len, self.visits.values()))
        super().iterate(until)

    def loss(self, networks, batch):
        return super().loss(networks, batch._replace(reward=batch.reward + self.bonus))


class Boltzmann(DQN):
    def explore(self, networks, observation, action_mask):
        return torch.distributions.Categorical(logits=networks.online(observation)).sample()


class Forgotten(DQN):
    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        self.predictor = nn.Linear(4, 1)


class Averages(DQN):
    def loss(self, networks, batch):
        return super().loss(networks, batch).value.mean()


class DelayedActor(OnPolicy):
    def add_updates(self, optimiser):
        self.add_update(self.critic_loss, trains=lambda n: n.actor_critic.critic_parameters(), optimiser=optimiser)
        self.add_update(
            self.actor_loss, trains=lambda n: n.actor_critic.actor_parameters(), optimiser=optimiser, every=2
        )

    def critic_loss(self, networks, batch):
        return (networks.actor_critic(batch.observation)[1] - batch.target).square()

    def actor_loss(self, networks, batch):
        return -networks.actor_critic(batch.observation)[0].log_prob(batch.action) * batch.advantage


class Minimal(OffPolicy):
    """Q-learning on a network of its own."""

    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        self.backend.add_network("q", lambda: setup.make_network(self.action_size))
        self.backend.add_target("target", of="q", every=5)
        self.add_update(self.loss, trains="q", optimiser=Adam(2e-2, Schedule(start=1, end=0.02, steps=3000)))

    def loss(self, networks, batch):
        _, next_value = greedy(networks.target(batch.next_observation).detach(), batch.next_action_mask)
        return (value_of(networks.q(batch.observation), batch.action) - batch.reward - batch.discount * next_value) ** 2

    def explore(self, networks, observation, action_mask):
        return greedy(torch.rand(len(observation), self.action_size), action_mask)[0]

    def best_action(self, networks, observation, action_mask):
        return Choice(*greedy(networks.q(observation), action_mask))


class Explores(DQN):
    """A table of counts, a generator and a random projection, which its policy reads too."""

    def __init__(self, setup, *, size: int = 10_000, in_torch: bool = False, **settings):
        super().__init__(setup, **settings)
        self.counts = torch.zeros(size) if in_torch else np.zeros(size)
        self.random, self.projection = np.random.default_rng(0), torch.randn(4)

    def loss(self, networks, batch):
        cell = int((batch.observation[0] @ self.projection).abs() * 5)
        self.counts[cell] += 1
        return super().loss(networks, batch._replace(reward=batch.reward / self.counts[cell] + self.random.normal()))

    def best_action(self, networks, observation, action_mask):
        return Choice(networks.online(observation).argmax(1), self.bonus() + observation @ self.projection)

    def bonus(self):
        return float(self.counts[0])


class OwnOptimiser(Forgotten):
    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        self.optimiser = torch.optim.Adam(self.predictor.parameters())


class Broadcasts(DQN):
    def loss(self, networks, batch):
        return (networks.online(batch.observation).gather(1, batch.action[:, None]) - batch.reward) ** 2


class Misnames(DQN):
    def compute_loss(self, networks, batch):
        return networks.online(batch.observation)


class Differentiates(DQN):
    def loss(self, networks, batch):
        (loss := networks.online(batch.observation).mean()).backward()
        return loss


class ExploresByValues(DQN):
    def explore(self, networks, observation, action_mask):
        return networks.online(observation)


class ChoosesBare(DQN):
    def best_action(self, networks, observation, action_mask):
        return networks.online(observation).argmax(1)
