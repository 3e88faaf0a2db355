"""The stack, the optimiser and the trace, against stock torch."""

import copy
import itertools
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Normal

from rlx import Adam, Loss, UsageError
from rlx.backend import Backend
from rlx.backend.compiler.formulas import FORMULAS
from rlx.backend.runtime import Runtime
from rlx.networks.mlp import MLP

from helpers import QUICK, QUICK_ON_POLICY, advanced, parts_of, stack_of

executions = pytest.mark.parametrize("execution", ["eager", "traced", "compiled"])
SCALE = 1.0


def backend_of(execution="traced", seeds=2, **networks):
    owner = SimpleNamespace(schedule_step=0)
    backend = Backend(Runtime(owner, range(seeds), torch.device("cpu"), execution, is_users=True))
    for name, make in (networks or {"net": lambda: nn.Linear(3, 1)}).items():
        backend.add_network(name, make)
    return backend


def numbers(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def squared(networks, x):
    return networks.net(x).square()


@executions
@pytest.mark.parametrize("max_norm", [None, 2.0])
def test_each_seed_learns_as_it_would_alone_with_stock_adam_and_clipping(execution, max_norm):
    def network():
        return nn.Sequential(MLP((5,), hidden=[32, 17], layer_norm=True), nn.Linear(17, 1), nn.Flatten(0))

    backend, factors = backend_of(execution, 3, net=network), [1, 0.5, 0.1, 1]
    alone = [copy.deepcopy(networks.net) for networks in backend.networks]
    optimizers = [torch.optim.Adam(module.parameters(), eps=1e-5) for module in alone]
    settings = Adam(1e-2, factors.__getitem__, 1e-5, max_norm)
    update = backend.add_update(lambda n, x, y: (n.net(x) - y) ** 2, trains="net", optimiser=settings)

    for step, factor in enumerate(factors):
        # One seed's gradient is huge, and must not shrink the others'.
        inputs, targets = numbers(3, 8, 5, seed=step), numbers(3, 8, seed=step) * np.float32([[0.01], [1000], [1]])
        backend.runtime.owner.schedule_step = step
        update(inputs, targets)
        for module, optimizer, x, y in zip(alone, optimizers, inputs, targets, strict=True):
            optimizer.param_groups[0]["lr"] = 1e-2 * factor
            optimizer.zero_grad()
            ((module(torch.tensor(x)) - torch.tensor(y)) ** 2).mean().backward()
            nn.utils.clip_grad_norm_(module.parameters(), max_norm or torch.inf)
            optimizer.step()
    for networks, module in zip(backend.networks, alone, strict=True):
        torch.testing.assert_close(networks.net.state_dict(), module.state_dict(), atol=2e-5, rtol=0)
    assert backend.runtime.is_eager == (execution == "eager")


@executions
def test_an_actor_learns_through_its_critic_on_every_second_call_and_its_target_follows(execution):
    backend = backend_of(execution, actor=lambda: nn.Linear(3, 2), critic=lambda: nn.Linear(2, 1))
    target = backend.add_target("target", of="actor", every=2)
    update = backend.add_update(lambda n, x: -n.critic(n.actor(x)), trains="actor", optimiser=Adam(0.1), every=2)
    seen = []
    for _ in range(5):
        seen.append([stack.weights.numpy().tobytes() for stack in backend.stacks.values()])
        update(numbers(2, 4, 3))
    changes = [[old != new for old, new in zip(*pair, strict=True)] for pair in itertools.pairwise(seen)]
    assert changes == [[False] * 3, [True, False, False], [False] * 3, [True, False, True]]
    assert torch.equal(target.weights, backend.stacks["actor"].weights)


def test_two_networks_of_one_kind_start_apart():
    backend = backend_of(one=lambda: nn.Linear(3, 1), two=lambda: nn.Linear(3, 1))
    assert len({row.numpy().tobytes() for stack in backend.stacks.values() for row in stack.weights}) == 4


def test_an_update_trains_only_the_parameters_that_it_picks():
    backend = backend_of()
    before = copy.deepcopy(backend.networks[1].net)
    backend.add_update(squared, trains=lambda n: [n.net.bias], optimiser=Adam(0.1))(numbers(2, 4, 3))
    assert torch.equal(before.weight, backend.networks[1].net.weight)
    assert (before.bias - backend.networks[1].net.bias).abs().item() == pytest.approx(0.1)


@executions
def test_two_parameters_with_one_gradient_are_each_clipped_once(execution):
    backend = backend_of(execution, net=lambda: nn.ParameterList(torch.zeros(2) for _ in range(2)))
    update = backend.add_update(
        lambda n: (n.net[0] + n.net[1]) @ torch.tensor([3.0, 4]), trains="net", optimiser=Adam(1, max_grad_norm=1)
    )
    update()
    for mean in backend.stacks["net"].split(update.optimiser._mean["net"]).values():
        torch.testing.assert_close(mean[1], 0.1 * torch.tensor([3.0, 4]) / 50**0.5)


@pytest.mark.parametrize(
    ("loss", "words"), [(lambda n, x: n.net(x).detach(), "does not depend on"), (lambda n, x: None, "must return")]
)
def test_a_loss_that_can_teach_nothing_is_refused(loss, words):
    with pytest.raises(UsageError, match=words):
        backend_of().add_update(loss, trains="net", optimiser=Adam(0.1))(numbers(2, 4, 3))


@executions
def test_metrics_are_each_seeds_means_since_the_last_report(execution):
    update = backend_of(execution).add_update(
        lambda n, x: Loss(0 * n.net(x) + 3, size=x.abs(), constant=2), trains="net", optimiser=Adam(0.1)
    )
    inputs = numbers(5, 2, 4, 3)
    for x in inputs:
        update(x)
    expected = {"loss": [3, 3], "size": np.abs(inputs).mean(axis=(0, 2, 3)), "constant": [2, 2]}
    assert {name: pytest.approx(list(means)) for name, means in expected.items()} == {
        name: list(means) for name, means in update.report().items()
    }
    assert np.isnan(update.report()["loss"]).all()


@executions
def test_a_trace_is_keyed_on_all_its_inputs(execution):
    backend = backend_of(execution)
    function = backend.trace(
        lambda _, x, scale, shift, negates: (-1 if negates else 1) * x * scale + (0 if shift is None else shift)
    )
    x = numbers(2, 3)
    for scale, shift, negates in itertools.product([1, 0.5, 0.1], [None, x, x[:, :1]], [False, True]):
        expected = (-1 if negates else 1) * x * scale + (0 if shift is None else shift)
        np.testing.assert_allclose(function(x, scale, shift, negates), expected, atol=1e-6)
    assert backend.runtime.is_eager == (execution == "eager")


class Holder:
    shared = 1.0

    def __init__(self):
        self.number, self.items, self.array, self.tensor = 1.0, {"a": [1.0]}, np.ones(1), torch.ones(())

    def value(self):
        return self.number * self.items["a"][0] * float(self.array[0]) * self.shared * SCALE * self.tensor


CHANGES = {
    "attribute": lambda holder, patch, x: setattr(holder, "number", x),
    "item": lambda holder, patch, x: holder.items["a"].__setitem__(0, x),
    "array": lambda holder, patch, x: holder.array.fill(x),
    "new tensor": lambda holder, patch, x: setattr(holder, "tensor", torch.tensor(x)),
    "tensor": lambda holder, patch, x: holder.tensor.fill_(x),
    "class": lambda holder, patch, x: patch.setattr(Holder, "shared", x),
    "shadow": lambda holder, patch, x: setattr(holder, "shared", x),
    "global": lambda holder, patch, x: patch.setitem(globals(), "SCALE", x),
}


@pytest.mark.parametrize("name", CHANGES)
def test_python_state_that_changes_between_calls_is_followed(name, monkeypatch, caplog):
    backend, holder = backend_of("compiled"), Holder()
    function = backend.trace(lambda _, x: x * holder.value())
    for count, value in enumerate([1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 2.0, 3.0, 4.0, 5.0]):
        if count > 2:
            CHANGES[name](holder, monkeypatch, value)
        assert function(np.ones((2, 1))).tolist() == [[value]] * 2
        assert backend.runtime.is_eager == (count >= 9 and name != "tensor")
    assert caplog.text.count("keeps changing") == (name != "tensor")


def stateful():
    counter, seen, total, generator = itertools.count(), [], torch.zeros(()), np.random.default_rng(0)
    return {
        "reads the iterator": lambda x: x + next(counter),
        "changes seen": lambda x: x + (seen.append(1) or len(seen)),
        "belongs to no network": lambda x: x + total.add_(1),
        "changes generator": lambda x: x + generator.normal(),
        "outside torch": lambda x: x + np.random.normal(),
        "calls time.": lambda x: x + (time.time() < 0),
        "calls print": lambda x: print(end="") or x,
        "reads a tensor's value": lambda x: torch.tensor(x.tolist()),
        "reads a tensor's": lambda x: torch.from_numpy(np.sort(x.numpy())),
        "reads a": lambda x: x * x.max().item(),
        "shape depends on values": lambda x: x[x > 0].sum(),
    }


@pytest.mark.parametrize("cause", stateful())
def test_what_cannot_be_traced_runs_eagerly_with_one_line(cause, caplog):
    def results(execution):
        function = stateful()[cause]
        traced = backend_of(execution).trace(lambda _, x: function(x))
        return [traced(numbers(2, 3, seed=seed)).tolist() for seed in range(4)]

    assert results("compiled") == results("eager")
    assert [cause in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize("execution", ["traced", "compiled"])
def test_common_torch_code_is_traced(execution):
    def function(networks, x, action):
        policy = Normal(networks.net(x), x.abs()[:, :1] + 1)
        literal = torch.tensor([1.0, 2.0, 3.0]).add_(x.t()[:, 1]).unsqueeze_(0).mul_(2)
        chosen = x[torch.arange(4), action], nn.functional.one_hot(action, 3)
        device = next(networks.net.parameters()).device
        return policy.log_prob(policy.rsample()), literal, *chosen, torch.rand(2, device=device), (x + 88).exp() / 1e38

    backends = backend_of(execution), backend_of("eager")
    fast, eager = (backend.trace(function) for backend in backends)
    for seed in range(4):
        inputs = numbers(2, 4, 3, seed=seed).clip(-0.7, 0.7), np.random.default_rng(seed).integers(3, size=(2, 4))
        torch.testing.assert_close(fast(*inputs), eager(*inputs))
    assert not backends[0].runtime.is_eager


def test_machine_code_that_disagrees_with_torch_is_not_used(monkeypatch):
    monkeypatch.setattr("rlx.backend.compiler.cache._PLANS", {})
    monkeypatch.setitem(FORMULAS, "tanh", lambda x: x)
    function, x = backend_of("compiled").trace(lambda _, x: 2 * x.tanh()), numbers(2, 5)
    np.testing.assert_allclose(function(x), 2 * np.tanh(x), atol=1e-6)


def test_inputs_of_ever_new_shapes_do_not_fill_the_memory_with_traces():
    backend = backend_of()
    function = backend.trace(lambda _, x: x.sum())
    assert [function(np.ones((2, size)))[1] for size in range(1, 40)] == list(range(1, 40))
    assert (backend.runtime.is_eager, function.traces) == (True, {})


@pytest.mark.parametrize(
    "overrides",
    [
        (*QUICK, "algo=double_dqn", "algo.dueling=max", "replay=prioritized", "network.layer_norm=true"),
        (*QUICK, "algo.target=average", "algo.loss=huber", "algo.n_step=3", "env=gym", "env.id=Taxi-v4"),
        (*QUICK, "algo=rainbow"),
        (*QUICK, "algo=qr_dqn", "algo.heads=2", "algo.prior_scale=1", "algo.mask_probability=0.5"),
        (*QUICK_ON_POLICY, "algo=ppo", "env=pendulum", "algo.batch_size=32"),
        (*QUICK_ON_POLICY, "algo=actor_critic", "algo.critic=action_input", "algo.target=expected"),
        (*QUICK_ON_POLICY, "algo=reinforce_baseline"),
    ],
)
def test_a_tape_gives_the_very_same_bits_as_running_the_code(overrides):
    taped, eager = (
        advanced(parts_of("seeds=2", *overrides, f"compile={how}").algorithm, 300) for how in ("false", "eager")
    )
    assert [any(function.traces for function in one.backend.runtime.functions) for one in (taped, eager)] == [
        True,
        False,
    ]
    assert torch.equal(stack_of(taped).weights, stack_of(eager).weights)


def test_the_target_moves_by_tau_and_takes_the_buffers():
    backend = backend_of(net=lambda: nn.BatchNorm1d(2))
    backend.add_target("target", of="net", tau=0.25)
    backend.stacks["net"].weights += 8
    backend.add_update(squared, trains="net", optimiser=Adam(0))(numbers(2, 8, 2) + 5)
    networks = backend.networks[1]
    assert networks.target.weight.tolist() == [3, 3]
    assert torch.equal(networks.target.running_mean, networks.net.running_mean)
    assert networks.net.running_mean.min() > 0.3


def test_tied_weights_stay_tied():
    def tied():
        module = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        module[1].weight = module[0].weight
        return module

    stack = backend_of(net=tied).stacks["net"].clone()
    stack.weights.fill_(3)
    assert stack.modules[1][1].weight is stack.modules[1][0].weight
    assert (stack.modules[1][1].weight == 3).all()


def test_seeds_that_are_built_from_one_module_each_train_their_own():
    pretrained = nn.Linear(3, 1)
    backend = backend_of(net=lambda: nn.Sequential(pretrained))
    assert torch.equal(*backend.stacks["net"].weights)
    backend.add_update(squared, trains="net", optimiser=Adam(0.1, eps=1))(numbers(2, 4, 3))
    assert not torch.equal(*backend.stacks["net"].weights)
