"""Machine code, against torch's own kernels."""

import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from torch.utils._pytree import tree_leaves

from rlx.backend.compiler import product
from rlx.backend.compiler.formulas import FORMULAS
from rlx.backend.compiler.operators import OPERATORS
from rlx.backend.tape import Tape, Taped

from helpers import QUICK, QUICK_ON_POLICY, advanced, config_of, parts_of

SPECIAL = torch.tensor([torch.nan, torch.inf, -torch.inf, 0, 1e-9, -1e-4, 1, -1, 50, -100, -1e9, 1e30])


def gradient(function):
    def run(x, y):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x, y), x, y)

    return run


def adam(x, y):
    state = [x.contiguous().clone(), y.contiguous().clone(), x.contiguous() / 2, (y * y).contiguous()]
    options = {"beta1": 0.9, "beta2": 0.999, "weight_decay": 0.0, "eps": 1e-3, "amsgrad": False, "maximize": False}
    torch._fused_adam_(*([part] for part in state), [], [torch.scalar_tensor(3)], lr=torch.tensor(0.1), **options)
    return state


def each(x, y):
    parts = [torch.zeros_like(x), x.clone().zero_()]
    torch._foreach_copy_(parts, [x, y])
    torch._foreach_add_(parts, [y, y])
    return parts


def places(x):
    return (x > 0).long() + (x > 1)


# These keep torch's way with NaN and infinities too.
EXACT_CASES = {
    "arithmetic": lambda x, y: (x.add(y, alpha=2), x.sub(y[:1], alpha=3), 1 - x, x * y, x / y, -x, x.abs(), x.floor()),
    "functions": lambda x, y: (x.exp(), x.log(), x.tanh(), x.relu(), x.sign(), x.nan_to_num(2)),
    "bounds": lambda x, y: (x.clamp(-1, 2), x.clamp(max=0.5), x.clamp(-y.abs(), y.abs()), x.maximum(y)),
    "comparisons": lambda x, y: (x < y, x <= 0, (x > y) & (x >= 1), (x == y) | (y < 0), torch.where(x > 0, y, 7.0)),
    "maxima": lambda x, y: (x.max(-1), x.max(0, keepdim=True), x.argmax(1), x.amax((0, 2))),
    "joining": lambda x, y: (torch.cat([x, y[:, :2]], 1), torch.stack([x, y], -1), x.clone().copy_(y[0])),
}
CASES = {
    "mixing": lambda x, y: (x.addcmul(y, y[0], value=0.5), x.lerp(y, 0.25), x.clone().mul_(y)),
    "integers": lambda x, y: ((3 * x).long().abs().clamp(1, 2), places(x) / 2, places(x).max(-1), (x > 0).sum(1)),
    "losses": lambda x, y: (
        functional.huber_loss(x, y, reduction="none", delta=0.7),
        functional.mse_loss(x, y, reduction="none"),
    ),
    "sums": lambda x, y: (x.sum(), x.sum((0, -1)), x.mean(1, keepdim=True), torch.linalg.vector_norm(x, dim=2)),
    "nothing": lambda x, y: (
        x[..., :0].sum(-1) + torch.zeros(1) + torch.ones_like(x[0, 0, :1]) + torch.arange(x.shape[1])
    ),
    "softmax": lambda x, y: ((30 * x).softmax(-1), x.log_softmax(1), torch.where(y > 0, x, -1e9).log_softmax(-1)),
    "layer_norm": lambda x, y: functional.layer_norm(x + 5, x.shape[-1:]),
    "products": lambda x, y: (x @ y.mT, x[0] @ y[0, 0]),
    "indexing": lambda x, y: (x.gather(1, places(y)[:, :2]), x.index_select(-1, places(y[0, 0]))),
    "scattering": lambda x, y: x.new_zeros(x.shape).scatter_add_(0, places(y), x),
    "activation_gradients": gradient(lambda x, y: x.tanh().relu()),
    "loss_gradients": gradient(
        lambda x, y: functional.huber_loss(x, y, reduction="none") + functional.mse_loss(x, y, reduction="none")
    ),
    "softmax_gradient": gradient(lambda x, y: x.log_softmax(-1)),
    "layer_norm_gradient": gradient(lambda x, y: functional.layer_norm(x, x.shape[-1:])),
    "adam": adam,
    "each": each,
}
LEFT_TO_TORCH = {
    "unknown operator": lambda x, y: (x + y).sin() * 2,
    "unknown option": lambda x, y: x.div(y, rounding_mode="floor"),
    "reduced loss": lambda x, y: (functional.mse_loss(x, y), functional.huber_loss(x, y, reduction="sum")),
    "float rule on integers": lambda x, y: (places(x) + 2**40).relu(),
    "other type": lambda x, y: x.double() * y,
    "other norm": lambda x, y: torch.linalg.vector_norm(x, 1, dim=1),
    "affine layer norm": gradient(lambda x, y: functional.layer_norm(x, x.shape[-1:], y[0, 0], y[0, 1])),
}


def inputs(seed, *, special=False):
    """They lie in memory in different orders, and one has gaps."""
    generator = torch.Generator().manual_seed(seed)
    x, y = torch.randn(3, 5, 37, generator=generator), torch.randn(37, 5, 6, generator=generator)
    y = y.permute(2, 1, 0)[::2]
    if special:
        x[0, :, :12], y[0, :, 3:15] = SPECIAL, SPECIAL
    return x, y


def replayed(function, *, special=False):
    """It is recorded on other numbers than those that it is checked on."""
    taped, new = Taped(function, inputs(0), compiles=True), inputs(1, special=special)
    torch.testing.assert_close(tree_leaves(taped(new)), tree_leaves(function(*new)), equal_nan=True)
    return taped


@pytest.mark.parametrize("name", EXACT_CASES | CASES)
def test_an_operator_agrees_with_torch(name):
    assert replayed((EXACT_CASES | CASES)[name], special=name in EXACT_CASES)._is_native


@pytest.mark.parametrize("name", LEFT_TO_TORCH)
def test_what_is_not_understood_is_left_to_torch(name):
    assert not replayed(LEFT_TO_TORCH[name])._is_native


def test_every_operator_has_a_case():
    with Tape() as tape:
        for function in (EXACT_CASES | CASES).values():
            function(*inputs(0))
    used = {operation.op.overloadpacket.__name__.removesuffix("_") for operation in tape.operations}
    assert {name.partition(".")[0] for name in FORMULAS | OPERATORS} <= used


@pytest.mark.parametrize(("name", "low", "high"), [("exp", -87, 88), ("tanh", -12, 12), ("tanh", -1e-3, 1e-3)])
def test_exp_and_tanh_are_right_to_their_last_digits(name, low, high):
    x = torch.linspace(low, high, 100_000)
    found = Taped(getattr(torch, name), [x.clone()], compiles=True)([x])
    torch.testing.assert_close(found.double(), getattr(x.double(), name)(), rtol=4e-7, atol=0)


@settings(max_examples=25)
@given(st.tuples(*[st.integers(1, 70)] * 3), st.booleans(), st.booleans(), st.sampled_from([8, 16]))
def test_a_product_of_any_shape_and_layout(sizes, turns_left, turns_right, lanes):
    def matrices(rows, columns, turned):
        whole = torch.randint(-9, 9, (2, columns, rows), generator=torch.Generator().manual_seed(rows)).float().mT
        return whole if turned else whole.contiguous()

    pair = matrices(*sizes[:2], turns_left), matrices(*sizes[1:], turns_right)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(product, "vector_lanes", lambda: lanes)
        taped = Taped(torch.bmm, [torch.zeros_like(matrix) for matrix in pair], compiles=True)
    assert taped._is_native
    assert torch.equal(taped(pair), torch.bmm(*pair))


@pytest.mark.parametrize(("threads", "is_native"), [(1, True), (2, False)])
def test_a_large_product_is_left_to_torch_where_it_has_threads(threads, is_native, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    assert Taped(torch.bmm, [torch.ones(8, 128, 128)] * 2, compiles=True)._is_native == is_native


@pytest.mark.parametrize("index", [-1, 3, 2**40])
@pytest.mark.parametrize("function", [lambda x, i: x.gather(0, i), lambda x, i: x.scatter_add(0, i, x)])
def test_an_index_out_of_range_is_an_error(function, index):
    taped = Taped(function, [torch.ones(3), torch.tensor([0, 1])], compiles=True)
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
    start = parts_of(*settings).algorithm.network.weights
    compiled, plain = (advanced(parts_of(*settings, f"compile={on}").algorithm, 200) for on in (True, False))
    assert [len(taped._calls) for taped in compiled.update._run_step._recordings.values()] == [1]
    assert (plain.network.weights - start).abs().max() > 1e-3
    np.testing.assert_allclose(compiled.network.weights, plain.network.weights, atol=2e-5)


@pytest.mark.parametrize(
    ("overrides", "compiles"),
    [("steps=1000", False), ("steps=1e5", True), ("minutes=1", True), ("steps=1e5 compile=false", False)],
)
def test_a_run_compiles_where_that_repays_and_stores_its_choice(overrides, compiles):
    assert config_of().compile == "auto"
    assert parts_of(*overrides.split()).config.compile is (compiles and sys.platform == "linux")
