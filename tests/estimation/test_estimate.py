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
        (("problem=integral", "function=" + "(" * 400 + "x" + ")" * 400), "nested too deeply"),
        (("problem=integral", "function=" + "~" * 900 + "x"), "cannot have what starts at character 1"),
        (("problem=integral", "bounds=[0,9^9^9]"), "must be finite"),
        (("problem=expectation", "distribution=binomial(9^99,0.5)"), "not possible"),
        (("problem=expectation", "distribution=binomial(2.5,0.5)"), "must be whole"),
        (("problem=pie",), "pi"),
        (("samples=1e15",), "samples"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(cli, settings, words):
    status, output = cli("estimate", *settings)
    assert status == 2
    assert words in output
    assert list(Path().iterdir()) == []


def doubts(function, where, samples):
    """How many of ten seeds find the interval untrustworthy. `where` is bounds or a distribution."""
    place = (
        {"problem": "integral", "bounds": where} if "[" in where else {"problem": "expectation", "distribution": where}
    )
    problem = problem_of(EstimateOptions(function=function, **place))
    return sum(bool(estimate(problem, int(samples), seed, points=3).doubt) for seed in range(10))


@pytest.mark.parametrize(
    ("function", "where"),
    [
        ("1/x", "[0,1]"),
        ("100 - 1/sqrt(x)", "[0,1]"),
        ("x", "standard_t(1)"),
        ("x > 4", "normal"),
        ("x > 9", "normal"),
        ("1e-200 * (x < 4)", "normal"),
    ],
)
def test_an_interval_that_a_few_samples_carry_is_doubted(function, where):
    assert doubts(function, where, 1e5) == 10


@pytest.mark.parametrize("samples", [20, 1e3, 1e4, 1e5])
@pytest.mark.parametrize(
    ("function", "where"),
    [
        ("log(x)", "[0,1]"),
        ("exp(-x^2)", "[-9,9]"),
        ("2*pi", "[0,1]"),
        ("x^2", "normal"),
        ("x", "lognormal"),
        ("x", "poisson"),
    ],
)
def test_an_ordinary_interval_is_not_doubted(function, where, samples):
    assert doubts(function, where, samples) == 0


def test_a_high_peak_is_trusted_once_its_top_is_sampled():
    assert doubts("1/(x + 0.001)", "[0,1]", 2e5) == 0


def test_the_command_says_when_the_interval_cannot_be_trusted(cli):
    status, output = cli("estimate", "problem=integral", "function=1/x", "bounds=[0,1]")
    assert (status, "cannot be trusted: a few samples carry the sum" in output) == (0, True)


@pytest.mark.parametrize(
    ("function", "factor"),
    [("+".join("x" * 500), 500), ("-" * 999 + "x", -1), ("x" + "^1" * 499, 1), ("abs(" * 199 + "x" + ")" * 199, 1)],
    ids=["sum", "signs", "powers", "calls"],
)
def test_a_formula_of_the_greatest_length_is_evaluated(function, factor):
    plain, long = (last(100, problem="integral", function=text)[1] for text in ("x", function))
    assert long == pytest.approx(factor * plain)
