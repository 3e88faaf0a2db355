"""Estimate a number by Monte Carlo, with its 95% interval, and plot how the estimate converges.

examples:
  rlx estimate problem=pi samples=1e7
  rlx estimate problem=buffon length=0.5 spacing=1
  rlx estimate problem=area "function=x^2 + y^2 + z^2 < 1" "bounds=[-1,1]" dimensions=3
  rlx estimate problem=integral "function=exp(-x*y)" "bounds=[[0,1],[0,pi]]"
  rlx estimate problem=expectation "function=max(x - 1, 0)" "distribution=lognormal(0,0.5)"

settings:
  problem       pi (default), buffon, area, integral or expectation
  samples, seed 1e6 and 0 by default
  function      a formula in x, y, z or x1, x2, …; or module:name, called with an array for each dimension
  bounds        [low,high], or a list with one such pair for each dimension
  distribution  normal, uniform, exponential, lognormal, laplace, gamma, beta, standard_t, poisson,
                binomial or geometric, with NumPy's parameters
  dimensions    repeats one pair of bounds, or the distribution
  length, spacing
                of Buffon's needle and of the lines
"""

import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rlx.core.errors import UsageError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="see above")
    parser.add_argument("--out", metavar="FOLDER", help="a new or empty folder (default: one under outputs/)")


def run(arguments: Namespace) -> int:
    from rlx.config.validate import check_options
    from rlx.core.imports import importing_from
    from rlx.core.spreadsheet import write_csv
    from rlx.estimation.estimator import estimate
    from rlx.estimation.figure import draw_convergence
    from rlx.estimation.problems import EstimateOptions, problem_of
    from rlx.run.storage.folder import check_unused, create_folder

    # Hydra's grammar would need quotes around most formulas.
    for setting in arguments.settings:
        if "=" not in setting:
            raise UsageError(f"Cannot read {setting!r}. Write key=value, and quote the whole of one that has spaces.")
    pairs = (setting.partition("=") for setting in arguments.settings)
    options = check_options(EstimateOptions, {key.strip(): value.strip(" '\"") for key, _, value in pairs})
    check_unused(arguments.out, option="--out ")
    with importing_from(Path.cwd()):
        problem = problem_of(options)
        found = estimate(problem, int(options.samples), options.seed)

    columns = {name: getattr(found, name).tolist() for name in ("samples", "value", "low", "high")}
    samples, value, low, high = (column[-1] for column in columns.values())
    # Enough digits to show two of the interval's width.
    ratio = max(abs(low), abs(high)) / (high - low) if 0 < high - low < math.inf else 1e5
    digits = min(max(math.ceil(math.log10(ratio)) + 2, 3), 17)
    print(problem.title)
    print(
        f"Estimate:  {value:.{digits}g}, 95% interval [{low:.{digits}g}, {high:.{digits}g}], from {samples:,} samples"
    )
    if found.doubt:
        print(f"Warning:   The interval cannot be trusted: {found.doubt}")
    if problem.exact is not None:
        print(f"Exact:     {problem.exact:.7g}")
    folder = create_folder(arguments.out, f"estimate_{options.problem}")
    write_csv(folder / "convergence.csv", list(columns), zip(*columns.values(), strict=True))
    draw_convergence(problem, found, folder / "convergence.png")
    print(f"Plot:      {folder / 'convergence.png'}")
    return 0
