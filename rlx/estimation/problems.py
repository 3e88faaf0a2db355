"""Each problem as a random quantity, and the way from its mean to the answer."""

import ast
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from rlx.config.schema import Section
from rlx.core.errors import UsageError, did_you_mean
from rlx.core.imports import import_named
from rlx.core.types import Array, Natural, Positive
from rlx.estimation.formula import constants, evaluate, has_variables, parse

MOST_DIMENSIONS = 1_000
# NumPy's names, each with its usual parameters.
_DISTRIBUTIONS: dict[str, tuple[float, ...]] = {
    "normal": (0, 1),
    "uniform": (0, 1),
    "exponential": (1,),
    "lognormal": (0, 1),
    "laplace": (0, 1),
    "gamma": (2, 1),
    "beta": (2, 2),
    "standard_t": (5,),
    "poisson": (1,),
    "binomial": (10, 0.5),
    "geometric": (0.5,),
}
# The settings that each problem takes, with their defaults, and its answer when all are left so.
_DEFAULTS: dict[str, tuple[dict[str, object], float]] = {
    "pi": ({}, math.pi),
    "buffon": ({"length": 1.0, "spacing": 1.0}, math.pi),
    "area": ({"function": "(x-1)^2 + (y-1)^2 <= 1 and x^2 + y^2 > 4", "bounds": "[[0,2],[0,2]]"}, 0.585525),
    "integral": ({"function": "1 / (1 + sin(x) * ln(x)^2)", "bounds": "[0.8,3]"}, 1.755549),
    "expectation": ({"function": "x^2", "distribution": "normal(0,1)"}, 1.0),
}

Draw = Callable[[np.random.Generator, int], Array]


class EstimateOptions(Section):
    problem: Literal["pi", "buffon", "area", "integral", "expectation"] = "pi"
    samples: Annotated[float, Field(ge=2, le=1e12, multiple_of=1)] = 1e6
    seed: Natural = 0
    function: str | None = None
    bounds: str | None = None
    distribution: str | None = None
    dimensions: Annotated[int, Field(ge=1, le=MOST_DIMENSIONS)] | None = None
    length: Positive | None = None
    spacing: Positive | None = None


@dataclass(frozen=True)
class Problem:
    title: str
    draw: Draw  # So many samples of the quantity.
    answer: Callable[[Array], Array]  # From its mean. It must be monotonic.
    is_hit_or_miss: bool
    dimensions: int
    exact: float | None
    is_constant: bool = False


def problem_of(given: EstimateOptions) -> Problem:
    name, (defaults, exact) = given.problem, _DEFAULTS[given.problem]
    own = given.model_dump(exclude={"problem", "samples", "seed"}, exclude_none=True)
    for key in sorted(own.keys() - defaults.keys() - ({"dimensions"} if "function" in defaults else set())):
        raise UsageError(
            f"{key} has no meaning in problem={name}, which takes {', '.join([*defaults, 'samples', 'seed'])}."
        )
    options = given.model_copy(update=defaults | own)
    if name == "pi":
        return Problem("π, from points in a square", _in_circle, lambda mean: 4 * mean, True, 2, exact)
    if name == "buffon":
        return _buffon(float(options.length or 0), float(options.spacing or 0))

    known = None if own else exact
    if name == "expectation":
        dimensions, volume, place = options.dimensions or 1, 1.0, f"for x from {options.distribution}"
        points = _distribution(str(options.distribution), dimensions)
    else:
        low, high = _box(str(options.bounds), options.dimensions)
        dimensions, volume, place = len(low), math.prod((high - low).tolist()), f"in {options.bounds}"
        if not 0 < volume < math.inf:
            raise UsageError(f"The volume of bounds={options.bounds} is too large or too small for a float.")

        def points(random: np.random.Generator, count: int) -> Array:
            return low + (high - low) * random.random((count, dimensions))

    draw, is_constant = _through_function(points, str(options.function), is_region=name == "area")
    title = f"{name.title()} of {options.function} {place}"
    return Problem(title, draw, lambda mean: volume * mean, name == "area", dimensions, known, is_constant)


def _in_circle(random: np.random.Generator, count: int) -> Array:
    x, y = random.random((2, count))
    return x * x + y * y <= 1


def _buffon(length: float, spacing: float) -> Problem:
    if length > spacing:
        raise UsageError(
            f"length={length:g} exceeds spacing={spacing:g}. The formula needs a needle no longer than that."
        )

    def crosses(random: np.random.Generator, count: int) -> Array:
        # A pair of normal numbers points in every direction alike, so no angle and no π is needed.
        along, across = random.standard_normal((2, count))
        return random.random(count) * spacing <= length * np.abs(across) / np.sqrt(along**2 + across**2)

    return Problem("π, from Buffon's needle", crosses, lambda mean: 2 * length / (spacing * mean), True, 3, math.pi)


def _box(text: str, dimensions: int | None) -> Array:
    try:
        box = np.array(constants(parse("bounds", text)), ndmin=2)
        low, high = np.broadcast_to(box, (dimensions or len(box), box.shape[1])).T
    except ValueError as error:
        raise UsageError(
            f"bounds={text} must be [low,high], or a list with one such pair for each dimension."
        ) from error
    if not (np.isfinite(box).all() and (low < high).all()):
        raise UsageError(f"bounds={text} must be finite, each low below its high.")
    return np.array([low, high])


def _distribution(text: str, dimensions: int) -> Draw:
    match parse("distribution", text):
        case ast.Name(id=name):
            parameters: list[Any] = list(_DISTRIBUTIONS.get(name, ()))
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            parameters = list(map(constants, arguments))
        case _:
            raise UsageError(f"distribution={text} must be a name with its parameters, such as normal(0,1).")
    if name not in _DISTRIBUTIONS:
        raise UsageError(f"Unknown distribution={name}. {did_you_mean(name, _DISTRIBUTIONS)}")
    if len(parameters) != len(usual := _DISTRIBUTIONS[name]):
        raise UsageError(f"distribution={text} needs parameters like those of {name}({','.join(map(str, usual))}).")

    def points(random: np.random.Generator, count: int) -> Array:
        try:
            arguments = [_trials(parameters[0]), parameters[1]] if name == "binomial" else parameters
            return getattr(random, name)(*arguments, size=(count, dimensions)).astype(float)
        except (ValueError, OverflowError) as error:
            raise UsageError(f"distribution={text} is not possible: {error}.") from error

    return points


def _trials(number: Any) -> Array:
    if np.any(np.mod(number, 1)):
        raise ValueError("the number of trials must be whole")
    return np.array(number, np.int64)


def _through_function(points: Draw, text: str, *, is_region: bool) -> tuple[Draw, bool]:
    """Draws of the function's values, and whether it is known to be constant."""
    is_named = re.fullmatch(r"[\w.]+:[\w.]+", text)
    function, tree = (import_named("function", text), None) if is_named else (None, parse("function", text))

    def draw(random: np.random.Generator, count: int) -> Array:
        at = points(random, count)
        columns = {f"x{index}": column for index, column in enumerate(at.T, start=1)}
        columns |= dict(zip("xyz", at.T, strict=False))
        values = np.asarray(evaluate(tree, columns) if tree else function(*at.T), np.float64)  # type: ignore[misc]
        if values.shape not in ((), (count,)):
            raise UsageError(f"function={text} must give one number for each point, not shape {values.shape}.")
        values = np.broadcast_to(values, count)
        if (is_wrong := (values != 0) & (values != 1) if is_region else ~np.isfinite(values)).any():
            wanted = "a condition, such as x^2 + y^2 < 1" if is_region else "finite"
            where = ", ".join(f"{x:.6g}" for x in at[is_wrong.argmax(), :10])
            raise UsageError(f"function={text} must be {wanted}, but it is {values[is_wrong][0]:g} at ({where}).")
        return values

    return draw, tree is not None and not has_variables(tree)
