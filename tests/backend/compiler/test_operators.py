"""Machine code, against torch's own kernels."""

import sys
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import Categorical, Normal, TanhTransform, TransformedDistribution, kl_divergence
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from rlx.backend.compiler import product
from rlx.backend.compiler.cache import compiled_kernels
from rlx.backend.compiler.formulas import FORMULAS
from rlx.backend.compiler.lowering import kernels_of
from rlx.backend.compiler.machine_code import compile_kernel
from rlx.backend.compiler.operators import OPERATORS
from rlx.backend.seed_tapes import SeedTapes
from rlx.backend.tape import Tape

from helpers import QUICK, QUICK_ON_POLICY, advanced, config_of, parts_of, stack_of

SPECIAL = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 1e-9, -1e-4, 1, -1, 50, -100, -1e9, 1e30])


def gradient(function):
    def run(x, y):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x, y), x, y)

    return run


def with_gradients(*functions):
    """Each function's value, and its gradient for both inputs."""

    def run(x, y):
        results = []
        for function in functions:
            pair = x.detach().requires_grad_(), y.detach().requires_grad_()
            value = function(*pair)
            weights = y.flatten()[: value.numel()].view(value.shape)
            results += [value.detach(), *torch.autograd.grad((value * weights).sum(), pair, materialize_grads=True)]
        return results

    return run


def of_x(*functions):
    return [lambda x, y, function=function: function(x) for function in functions]


def adam(x, y, scales=False, weight_decay=0.0):
    """Two tensors share a step, and the third has its own."""
    weights, grads, means, squares = ([row.clone() for row in part[0, :3]] for part in (x, y, x / 2, y * y))
    steps = [torch.scalar_tensor(3)] * 2 + [torch.scalar_tensor(700)]
    options = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-3, "amsgrad": False, "maximize": False}
    options |= {"lr": torch.tensor(0.1), "grad_scale": x[0, 0, 0].abs() + 2} if scales else {"lr": 0.1}
    torch._fused_adam_(weights, grads, means, squares, [], steps, weight_decay=weight_decay, **options)
    return weights, means, squares


def each(x, y):
    parts = [torch.zeros_like(x), x.clone().zero_()]
    torch._foreach_copy_(parts, [x, y])
    torch._foreach_add_(parts, [y, y])
    torch._foreach_lerp_(parts, [y, x], 0.005)
    torch._foreach_lerp_(parts, [x, y], [0.25, 0.75])
    torch._foreach_mul_(parts, x[0, 0, 0])
    return parts


def fills(x, y):
    empty = torch.empty(2), torch.empty_like(y), x.new_empty(3)
    strided = torch.empty_strided((2, 2), (1, 2)), x.new_empty_strided((2,), (3,))
    return (
        [tensor.fill_(x[0, 0, 0]) for tensor in empty + strided],
        (torch.full((2,), 2.0**24 + 1, dtype=torch.int64), torch.full_like(y, -torch.inf), x.new_full((2,), True)),
        (torch.ones(3), x.new_ones(2, dtype=torch.bool), x.clone().fill_(3)),
    )


def mlp(x, y):
    hidden = functional.linear(x[0], y.flatten(0, 1) / 6, y[:, :, 0].flatten()).tanh()
    return functional.linear(hidden, y[0, :2, :15], y[1, 0, :2])


def normal(x, y):
    return Normal(x, (y / 4).exp(), validate_args=False)


def categorical(x):
    return Categorical(logits=x, validate_args=False)


def ppo(x, y):
    ratio = (categorical(x).log_prob(places(y[..., 0])) - categorical(y).log_prob(places(y[..., 0]))).exp()
    return -torch.min(ratio * y[..., 1], ratio.clamp(0.8, 1.2) * y[..., 1]).mean() - categorical(x).entropy().mean()


def sac(x, y):
    policy = TransformedDistribution(normal(x, y), [TanhTransform()], validate_args=False)
    return (0.2 * policy.log_prob((y / 2).tanh()).sum(-1) - torch.minimum(x[..., 0], y[..., 0])).mean()


def munchausen(x, y):
    log_policy, actions = y - 0.5 * (y / 0.5).logsumexp(-1, keepdim=True), places(y[..., :1])
    soft_value = ((y / 0.5).softmax(-1) * (y - log_policy)).sum(-1, keepdim=True)
    return functional.smooth_l1_loss(x.gather(-1, actions), log_policy.gather(-1, actions).clamp(-1, 0) + soft_value)


def cross_entropy(x, y, **options):
    return functional.cross_entropy(x.flatten(0, 1), places(y[..., 0]).flatten(), **options)


def overlapping(x, y):
    x = x.clone()
    return x[..., 1:].add_(x[..., :-1])


def places(x):
    return (x > 0).long() + (x > 1)


REDUCTIONS = "none", "mean", "sum"
LOSSES = functional.mse_loss, partial(functional.huber_loss, delta=0.7), partial(functional.smooth_l1_loss, beta=0.3)
ACTIVATIONS = (
    torch.sigmoid,
    functional.silu,
    functional.mish,
    functional.logsigmoid,
    functional.relu6,
    functional.hardtanh,
    functional.leaky_relu,
    functional.elu,
    functional.selu,
    lambda x: functional.elu_(x.clone(), 0.5),
    functional.softplus,
    partial(functional.softplus, beta=2, threshold=1),
)

# These keep torch's way with NaN and infinities too.
EXACT_CASES = {
    "arithmetic": lambda x, y: (x.add(y, alpha=2), x.sub(y[:1], alpha=3), 1 - x, x * y, x / y, -x, x.abs(), x.floor()),
    "functions": lambda x, y: (x.exp(), x.log(), x.tanh(), x.relu(), x.sign(), x.nan_to_num(2)),
    "bounds": lambda x, y: (x.clamp(-1, 2), x.clamp(max=0.5), x.clamp(-y.abs(), y.abs()), x.maximum(y)),
    "comparisons": lambda x, y: (x < y, x <= 0, (x > y) & (x >= 1), (x == y) | (y < 0), torch.where(x > 0, y, 7.0)),
    "maxima": lambda x, y: (x.max(-1), x.max(0, keepdim=True), x.argmax(1), x.amax((0, 2))),
    "minima": lambda x, y: (x.min(-1), x.argmin(1), x.amin((0, 2)), x.minimum(y), x.clamp_min(0), x.clamp_max(1)),
    "extremes of all": lambda x, y: (x.max(), x.min(), x[1].max(), y[0, :, 4:].min(), y[0, :, 4:].max()),
    "powers": lambda x, y: [x**exponent for exponent in (-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4, 0.75, 7)],
    "more functions": lambda x, y: (x.sqrt(), x.rsqrt(), x.reciprocal(), x.log1p(), x.expm1(), x.atanh(), x.sgn()),
    "waves": lambda x, y: (x.sin(), x.cos()),
    "activations": lambda x, y: [activation(x) for activation in ACTIVATIONS],
    "logic": lambda x, y: (x != y, x.isnan(), ~(x > 0), ~places(x), x.logical_and(y), x.logical_or(y), x.logical_not()),
    "masks": lambda x, y: (x.masked_fill(y[0] > 0, -torch.inf), x.clone().masked_fill_(y > 0, y[1, 0, 0]), x.xlogy(y)),
    "logsumexp": lambda x, y: (x.logsumexp(-1), x.logsumexp(0), x[:1, :, 1:].logsumexp((0, 1), keepdim=True)),
    "beyond float32": lambda x, y: (x * 1e300, x < 1e300),
    "fills": fills,
    "joining": lambda x, y: (torch.cat([x, y[:, :2]], 1), torch.stack([x, y], -1), x.clone().copy_(y[0])),
}
CASES = {
    "mixing": lambda x, y: (
        x.addcmul(y, y[0], value=0.5),
        x.addcdiv(x, y, value=2),
        x.lerp(y, 0.25),
        x.clone().mul_(y),
    ),
    "integers": lambda x, y: ((3 * x).long().abs().clamp(1, 2), places(x) / 2, places(x).max(-1), (x > 0).sum(1)),
    "losses": with_gradients(*(partial(loss, reduction=way) for loss in LOSSES for way in REDUCTIONS)),
    "cross_entropy": with_gradients(
        cross_entropy, *(partial(cross_entropy, reduction=way, ignore_index=1) for way in REDUCTIONS)
    ),
    "spread": with_gradients(*of_x(torch.std, lambda x: (x + 9).var(1), lambda x: x.std((0, 2), correction=0))),
    "sums": lambda x, y: (x.sum(), x.sum((0, -1)), x.mean(1, keepdim=True), torch.linalg.vector_norm(x, dim=2)),
    "nothing": lambda x, y: (
        x[..., :0].sum(-1) + torch.zeros(1) + torch.ones_like(x[0, 0, :1]) + torch.arange(x.shape[1])
    ),
    "softmax": lambda x, y: ((30 * x).softmax(-1), x.log_softmax(1), torch.where(y > 0, x, -1e9).log_softmax(-1)),
    "layer_norm": lambda x, y: functional.layer_norm(x + 5, x.shape[-1:]),
    "products": lambda x, y: (x @ y.mT, x[0] @ y[0, 0], x[0, 0] @ y[0, 0], x[0] @ y[0].T),
    "linear": with_gradients(mlp),
    "indexing": lambda x, y: (x.gather(1, places(y)[:, :2]), x.index_select(-1, places(y[0, 0]))),
    "scattering": lambda x, y: (
        x.new_zeros(x.shape).scatter_add_(0, places(y), x),
        x.scatter(1, places(y)[:, :3], y),
        x.scatter(-1, places(y), 2.0),
    ),
    "selection_gradients": with_gradients(
        *of_x(lambda x: x[:, -2], lambda x: x[..., 1:-3:2], lambda x: x.max(1).values, torch.amin, torch.max),
        lambda x, y: x.index_select(1, places(y[0, 0, :4])),
    ),
    "activation_gradients": gradient(lambda x, y: x.tanh().relu()),
    "more_activation_gradients": with_gradients(
        *of_x(*ACTIVATIONS, functional.gelu, partial(functional.gelu, approximate="tanh"))
    ),
    "softmax_gradients": with_gradients(*of_x(*(partial(f, dim=-1) for f in (torch.softmax, torch.log_softmax)))),
    "layer_norm_gradient": gradient(lambda x, y: functional.layer_norm(x, x.shape[-1:])),
    "affine_layer_norm": with_gradients(
        lambda x, y: functional.layer_norm(x, x.shape[-1:], y[0, 0], y[0, 1]),
        lambda x, y: functional.layer_norm(x.detach(), x.shape[-1:], y[0, 0], y[0, 1]),
        lambda x, y: functional.layer_norm(x, x.shape[-1:], y[0, 0].detach(), y[0, 1]),
        lambda x, y: functional.layer_norm(x, x.shape[-2:], y[0]),
    ),
    "distributions": with_gradients(
        lambda x, y: normal(x, y).log_prob(y) + normal(x, y).entropy() + kl_divergence(normal(x, y), normal(y, x)),
        lambda x, y: kl_divergence(categorical(x), categorical(y)),
    ),
    "whole_losses": with_gradients(ppo, sac, munchausen),
    "adam": adam,
    "scaled_adam": partial(adam, scales=True),
    "each": each,
}
LEFT_TO_TORCH = {
    "unknown operator": lambda x, y: (x + y).cumsum(0) * 2,
    "unknown option": lambda x, y: x.div(y, rounding_mode="floor"),
    "weighted classes": lambda x, y: cross_entropy(x, y, weight=y[0, 0].abs()),
    "scaled product": lambda x, y: torch.addmm(x[0, :, :5], x[0], y[0].T, beta=2),
    "weight decay": partial(adam, weight_decay=0.1),
    "new list": lambda x, y: torch._foreach_add([x], [y]),
    "overlapping operands": overlapping,
    "many sines": lambda x, y: torch.cat([x, y]).sin(),
    "power of integers": lambda x, y: places(x) ** 2,
    "float rule on integers": lambda x, y: (places(x) + 2**40).relu(),
    "other type": lambda x, y: x.double() * y,
    "other norm": lambda x, y: torch.linalg.vector_norm(x, 1, dim=1),
}


def inputs(seed, *, special=False):
    """They lie in memory in different orders, and one has gaps."""
    generator = torch.Generator().manual_seed(seed)
    x, y = torch.randn(3, 5, 37, generator=generator), torch.randn(37, 5, 6, generator=generator)
    y = y.permute(2, 1, 0)[::2]
    if special:
        x[0, :, :12], y[0, :, 3:15] = SPECIAL, SPECIAL
    return x, y


class Taped:
    """Compiles a function, with none of the checks that would hand a wrong operator back to torch."""

    def __init__(self, function, places):
        with Tape() as tape:
            self._result = function(*places)
        assert tape.obstacle is None
        planned = [(item, list(map(compile_kernel, kernels_of(item)))) for item in tape.operations]
        self._places, self._replay = places, SeedTapes(planned, 1, None)
        self._is_native = self._replay.is_native

    def __call__(self, inputs):
        for place, values in zip(self._places, inputs, strict=True):
            place.numpy()[...] = values.numpy()
        self._replay()
        return self._result


def replayed(function, *, special=False):
    """It is recorded on other numbers than those that it is checked on."""
    taped, new = Taped(function, inputs(0)), inputs(1, special=special)
    torch.testing.assert_close(tree_leaves(taped(new)), tree_leaves(function(*new)), equal_nan=True)
    return taped


@pytest.mark.parametrize("name", EXACT_CASES | CASES)
def test_an_operator_agrees_with_torch(name):
    assert replayed((EXACT_CASES | CASES)[name], special=name in EXACT_CASES)._is_native


@pytest.mark.parametrize("name", LEFT_TO_TORCH)
def test_what_is_not_understood_is_left_to_torch(name):
    assert not replayed(LEFT_TO_TORCH[name])._is_native


@pytest.mark.parametrize("name", ["maxima", "joining", "softmax", "adam", "indexing"])
def test_machine_code_is_reused_on_other_tensors_and_leaves_the_first_alone(name, monkeypatch):
    function, runs = (EXACT_CASES | CASES)[name], []
    for seed in range(2):
        operands = inputs(seed)
        with Tape() as tape:
            result = function(*operands)
        runs.append(
            (operands, result, SeedTapes([(item, compiled_kernels(item)) for item in tape.operations], 1, None))
        )
        monkeypatch.setattr("rlx.backend.compiler.cache.kernels_of", None)
    for operands, _, replay in runs:
        operands[0].neg_()
        replay()
    for operands, result, replay in runs:
        assert replay.is_native
        torch.testing.assert_close(tree_leaves(result), tree_leaves(function(*operands)))


def test_every_operator_has_a_case():
    operands = inputs(0)
    with Tape() as tape:
        for function in (EXACT_CASES | CASES).values():
            function(*operands)
    used = {operation.op.overloadpacket.__name__.removesuffix("_") for operation in tape.operations}
    assert {name.partition(".")[0] for name in FORMULAS | OPERATORS} <= used


@pytest.mark.parametrize(
    ("name", "x"),
    [
        ("exp", torch.linspace(-110, 90, 200_000)),
        ("expm1", torch.linspace(-110, 90, 200_000)),
        ("expm1", torch.linspace(-1e-3, 1e-3, 100_000)),
        ("log", torch.logspace(-45, 38.5, 200_000)),
        ("log", torch.linspace(0.5, 2, 100_000)),
        ("log1p", torch.logspace(-30, 38.5, 200_000)),
        ("log1p", torch.linspace(-1, 1, 100_000)),
        ("tanh", torch.linspace(-12, 12, 100_000)),
        ("tanh", torch.linspace(-1e-3, 1e-3, 100_000)),
    ],
)
def test_a_function_is_right_to_its_last_digits(name, x):
    """Up to where it overflows, and down through the subnormal numbers, whose spacing is 2⁻¹⁴⁹."""
    found = Taped(getattr(torch, name), [x.clone()])([x])
    torch.testing.assert_close(found, getattr(x.double(), name)().float(), rtol=4e-7, atol=2**-149)


@settings(max_examples=25)
@given(
    st.tuples(*[st.integers(1, 70)] * 3),
    st.tuples(*[st.sampled_from(["rows", "columns", "gaps", "broadcast"])] * 3),
    st.sampled_from([8, 16]),
)
def test_a_product_of_any_shape_and_layout(sizes, layouts, lanes):
    def matrices(rows, columns, layout):
        whole = torch.randint(-9, 9, (2, rows, 2 * columns), generator=torch.Generator().manual_seed(rows)).float()
        gaps = whole[..., ::2]
        return {"rows": gaps.contiguous(), "columns": gaps.mT.contiguous().mT}.get(layout, gaps)

    def products(*operands):
        left, right, bias = (
            x[:, :1].expand(x.shape) if layout == "broadcast" else x
            for x, layout in zip(operands, layouts, strict=True)
        )
        return left.bmm(right), bias[1].addmm(left[1], right[1])

    rows, depth, columns = sizes
    operands = list(map(matrices, (rows, depth, rows), (depth, columns, columns), layouts, strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(product, "vector_lanes", lambda: lanes)
        taped = Taped(products, [torch.empty_strided(x.shape, x.stride()).zero_() for x in operands])
    assert taped._is_native
    torch.testing.assert_close(taped(operands), products(*operands), rtol=0, atol=0)


@pytest.mark.parametrize(("threads", "is_native"), [(1, True), (2, False)])
def test_a_large_batch_of_products_is_left_to_torch_where_it_has_threads(threads, is_native, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert Taped(torch.bmm, [torch.ones(8, 128, 128)] * 2)._is_native == is_native


@pytest.mark.parametrize("index", [-1, 3, 2**40])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x.gather(0, i),
        lambda x, i: x.scatter_add(0, i, x),
        lambda x, i: x.scatter(0, i, x),
        lambda x, i: functional.nll_loss(x.expand(2, 3), i),
    ],
)
def test_an_index_out_of_range_is_an_error(function, index):
    taped = Taped(function, [torch.ones(3), torch.tensor([0, 1])])
    with pytest.raises(IndexError):
        taped([torch.ones(3), torch.tensor([0, index])])


@pytest.mark.parametrize(
    "overrides",
    [
        (*QUICK, "algo=double_dqn", "env=taxi", "algo.dueling=mean", "algo.loss=huber", "algo.target=average"),
        (*QUICK, "algo=rainbow", "algo.lr=1e-3"),
        (*QUICK_ON_POLICY, "algo=ppo", "env=pendulum", "algo.batch_size=32", "algo.epochs=2"),
    ],
)
def test_a_whole_update_is_one_native_call_that_learns_what_torch_does(overrides):
    settings = (*overrides, "seeds=2", "algo.adam_eps=1e-4")
    start = stack_of(parts_of(*settings).algorithm).weights
    compiled, plain = (advanced(parts_of(*settings, f"compile={on}").algorithm, 200) for on in (True, False))
    assert [trace.replay.is_native for trace in compiled.backend.updates[0]._step.traces.values()] == [True]
    assert (stack_of(plain).weights - start).abs().max() > 1e-3
    np.testing.assert_allclose(stack_of(compiled).weights, stack_of(plain).weights, atol=2e-5)


@pytest.mark.parametrize(
    ("overrides", "compiles"),
    [
        ("steps=1000", False),
        ("steps=1000 seeds=20", True),
        ("steps=1e5", True),
        ("minutes=1", True),
        ("steps=1e5 compile=false", False),
    ],
)
def test_a_run_compiles_where_that_repays_and_stores_its_choice(overrides, compiles):
    assert config_of().compile == "auto"
    assert parts_of(*overrides.split()).config.compile is (compiles and sys.platform == "linux")
