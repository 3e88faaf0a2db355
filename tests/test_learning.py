"""The stack, the learner and the tape, against stock torch."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from rlx.backend.adam import StackedAdam
from rlx.backend.stacked_module import StackedModule
from rlx.backend.tape import Tape, Taped
from rlx.backend.traced_function import TracedFunction
from rlx.core.errors import UsageError
from rlx.networks.mlp import MLP

from helpers import QUICK, QUICK_ON_POLICY, advanced, parts_of

CPU = torch.device("cpu")


def network(recordable):
    module = nn.Sequential(MLP((5,), hidden=[32, 17], layer_norm=True), nn.Linear(17, 1), nn.Flatten(0))
    module.recordable = recordable
    return module


@pytest.mark.parametrize("recordable", [True, False])
@pytest.mark.parametrize("max_norm", [None, 2.0])
def test_each_seed_learns_as_it_would_alone_with_stock_adam_and_clipping(recordable, max_norm):
    stack = StackedModule.initialise(lambda: network(recordable), range(3), CPU)
    alone = [copy.deepcopy(module) for module in stack.modules]
    optimizers = [torch.optim.Adam(module.parameters(), eps=1e-5) for module in alone]
    learner = StackedAdam(stack, eps=1e-5, max_grad_norm=max_norm)
    update = TracedFunction(
        lambda x, y: learner.step((stack(x, training=True) - y) ** 2, torch.full((3, 8), 1 / 8)), stack
    )

    random = np.random.default_rng(0)
    for lr in (1e-2, 5e-3, 1e-3, 1e-2):
        inputs = random.normal(size=(3, 8, 5)).astype(np.float32)
        # One seed's gradient is huge, and must not shrink the others'.
        targets = (random.normal(size=(3, 8)) * [[0.01], [1000], [1]]).astype(np.float32)
        learner.set_lr(lr)
        update(inputs, targets)
        for module, optimizer, x, y in zip(alone, optimizers, inputs, targets, strict=True):
            optimizer.param_groups[0]["lr"] = lr
            optimizer.zero_grad()
            ((module(torch.tensor(x)) - torch.tensor(y)) ** 2).mean().backward()
            nn.utils.clip_grad_norm_(module.parameters(), max_norm or torch.inf)
            optimizer.step()
    for stacked, module in zip(stack.modules, alone, strict=True):
        torch.testing.assert_close(stacked.state_dict(), module.state_dict(), atol=2e-5, rtol=0)


@pytest.mark.parametrize(
    "overrides",
    [
        (*QUICK, "algo=double_dqn", "algo.dueling=max", "replay=prioritized", "network.layer_norm=true"),
        (*QUICK, "algo.target=average", "algo.loss=huber", "algo.n_step=3", "env=gym", "env.id=Taxi-v4"),
        (*QUICK, "network=custom", "network._target_=probes:Recorded"),
        (*QUICK, "algo=rainbow"),
        (*QUICK, "algo=qr_dqn", "algo.heads=2", "algo.prior_scale=1", "algo.mask_probability=0.5"),
        (*QUICK_ON_POLICY, "algo=ppo", "env=pendulum", "algo.batch_size=32"),
        (*QUICK_ON_POLICY, "algo=actor_critic", "algo.critic=action_input", "algo.target=expected"),
    ],
)
def test_a_tape_gives_the_very_same_bits_as_running_the_code(overrides):
    def trained(records):
        algorithm = parts_of("seeds=2", *overrides).algorithm
        for part in (*vars(algorithm).values(), *vars(algorithm.update).values()):
            if isinstance(part, TracedFunction):
                part._records = records
        torch.manual_seed(0)
        return advanced(algorithm, 300)

    taped, eager = trained(True), trained(False)
    assert taped.update._run_step._recordings
    assert torch.equal(taped.network.weights, eager.network.weights)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_tape_follows_views_literals_and_changes_of_shape(compiles):
    def function(source):
        total = torch.tensor([1.0, 2.0, 3.0]).add_(source.t()[:, 1])
        return (total * 2).unsqueeze_(0).mul_(torch.ones(1, 3))

    taped = Taped(function, [torch.zeros(2, 3)], compiles)
    for value in (5.0, 7.0):
        assert taped([[[0] * 3, [value] * 3]]).tolist() == [[2 * (start + value) for start in (1, 2, 3)]]


def test_a_tape_refuses_to_bake_in_a_value():
    with pytest.raises(UsageError, match="reads a value"), Tape():
        torch.ones(1).item()


def test_the_target_moves_by_tau_and_takes_the_buffers():
    online, target = (StackedModule.initialise(lambda: nn.BatchNorm1d(2), [0, 1], CPU) for _ in range(2))
    online(torch.randn(2, 8, 2) + 5, training=True)
    online.weights += 8
    target.move_toward(online, 0.25)
    assert target.modules[1].weight.tolist() == [3, 3]
    assert torch.equal(target.modules[1].running_mean, online.modules[1].running_mean)
    assert online.modules[1].running_mean.min() > 0.3


def test_tied_weights_stay_tied():
    def tied():
        module = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        module[1].weight = module[0].weight
        return module

    stack = StackedModule.initialise(tied, [0, 1], CPU).clone()
    stack.weights.fill_(3)
    assert stack.modules[1][1].weight is stack.modules[1][0].weight
    assert (stack.modules[1][1].weight == 3).all()
