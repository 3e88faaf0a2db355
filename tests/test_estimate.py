import math
import re
import tracemalloc
from pathlib import Path

import pytest
from PIL import Image

from rlx.estimation.estimator import estimate
from rlx.estimation.problems import EstimateOptions, problem_of


def last(samples=1e5, seed=0, **options):
    found = estimate(problem_of(EstimateOptions(**options)), int(samples), seed, points=1)
    return found.low[-1], found.value[-1], found.high[-1]


@pytest.mark.parametrize(
    ("problem", "exact"),
    [("pi", math.pi), ("buffon", math.pi), ("area", 0.585525), ("integral", 1.755549), ("expectation", 1)],
)
def test_the_interval_covers_the_truth_95_times_in_100(problem, exact):
    intervals = [last(2000, seed, problem=problem) for seed in range(1000)]
    assert sum(low <= exact <= high for low, _, high in intervals) / 1000 == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(
    ("options", "exact"),
    [
        ({"problem": "buffon", "length": 0.3, "spacing": 2}, math.pi),
        ({"problem": "area", "function": "x^2+y^2+z^2 < 1", "bounds": "[-1,1]", "dimensions": 3}, 4 * math.pi / 3),
        ({"problem": "integral", "function": "X1 * Sin(x2)", "bounds": "[[0, 2], [0, pi]]"}, 4),
        ({"problem": "integral", "function": "-x^2", "bounds": "[0,3e0]"}, -9),
        ({"problem": "integral", "function": "numpy:hypot", "bounds": "[[0,2],[0,1e-9]]"}, 2e-9),
        ({"problem": "expectation", "function": "where(1 < x < 2, 1, 0)", "distribution": "exponential"}, 0.232544),
        ({"problem": "expectation", "function": "x", "distribution": "binomial(20, 1/4)"}, 5),
    ],
)
def test_own_functions_bounds_and_distributions(options, exact):
    assert last(1e6, **options)[1] == pytest.approx(exact, rel=0.01)


def test_the_variance_survives_a_large_mean():
    low, _, high = last(1e4, problem="expectation", function="x + 1e9")
    assert high - low == pytest.approx(2 * 1.96 / 100, rel=0.03)


def test_memory_does_not_grow_with_the_samples():
    def peak(samples):
        tracemalloc.start()
        last(samples, problem="integral")
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(5e6) < 1.5 * peak(2e5)


def test_the_command_prints_the_estimate_and_plots_it(cli):
    status, output = cli("estimate", "problem=pi", "samples=1_000_000", "--out", "out")
    assert status == 0
    value, low, high = map(float, re.search(r"Estimate:  (.*), 95% interval \[(.*), (.*)\]", output).groups())
    assert value == pytest.approx(math.pi, abs=0.006)
    assert high - low == pytest.approx(2 * 1.96 * 1.642 / 1000, rel=0.05)
    assert Image.open("out/convergence.png").width > 500
    assert Path("out/convergence.csv").read_text().splitlines()[-1].startswith("1000000,3.1")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (("problem=buffon", "length=2"), "length=2 exceeds spacing=1"),
        (("problem=integral", "function=open('made','w')"), "Unknown function open"),
        (("problem=integral", "function=x.real"), "cannot have x.real"),
        (("problem=integral", "function=2x"), "Write products in full"),
        (("problem=integral", "function=9^9^9^9"), "must be finite"),
        (("problem=integral", "function=log(x)", "bounds=[-1,1]"), "must be finite, but it is nan at (-"),
        (("problem=integral", "function=x*y"), "Unknown name y"),
        (("problem=integral", "bounds=[3,1]"), "each low below its high"),
        (("problem=area", "function=x+y"), "must be a condition"),
        (("problem=expectation", "distribution=normel"), "Did you mean normal"),
        (("problem=expectation", "distribution=normal(0,-1)"), "not possible"),
        (("problem=pi", "function=x"), "function has no meaning in problem=pi"),
        (("problem=pie",), "pi"),
        (("samples=1e15",), "samples"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(cli, settings, words):
    status, output = cli("estimate", *settings)
    assert status == 2
    assert words in output
    assert list(Path().iterdir()) == []
