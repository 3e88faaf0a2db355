import json
from copy import deepcopy
from functools import cache, reduce
from pathlib import Path

import pytest

from rlx.analysis import comparison
from rlx.config.compose import compose, values_of
from rlx.config.validate import check_config
from rlx.run.storage.folder import RunFolder

composed = cache(compose)


def quick_config(overrides):
    """Hydra is slow, so it composes only the choices of `algo` and `env`."""
    choices = tuple(sorted(line for line in overrides if line.startswith(("algo=", "env=")) and line != "algo=dqn"))
    settings = deepcopy(composed(choices)) | {"overrides": list(overrides)}
    for key, value in values_of(overrides).items():
        if key not in ("algo", "env"):
            *sections, name = key.split(".")
            reduce(dict.get, sections, settings)[name] = value
    return check_config(settings)


@pytest.fixture
def fake_run():
    def write(name, values_by_seed, *overrides, status="finished", first_seed=0, tags=("eval/return",), unit="steps"):
        """A run whose seeds logged these values at steps 10, 20 and so on. The nth tag has them times n."""
        folder = RunFolder(Path("runs", name))
        folder.path.mkdir(parents=True)
        recorded = {"seed": first_seed, "seeds": len(values_by_seed), "unit": unit}
        folder.write_config(quick_config(overrides).model_copy(update=recorded), Path.cwd())
        for seed, values in enumerate(values_by_seed, first_seed):
            home = folder.path / f"seed_{seed}"
            home.mkdir()
            lines = [
                f"{seed},{10 * index},{tag},{value * factor}\n"
                for index, value in enumerate(values, 1)
                for factor, tag in enumerate(tags, 1)
            ]
            (home / "metrics.csv").write_text("seed,step,tag,value\n" + "".join(lines))
            failure = "at step 15: it blew up" if status == "failed" else None
            (home / "summary.json").write_text(json.dumps({"seed": seed, "status": status, "failure": failure}))

    return write


@pytest.fixture
def figures(monkeypatch):
    """The figures of scores by their files, neither drawn nor saved. Those of curves are not made."""
    made = {}
    monkeypatch.setattr(comparison, "draw_figures", lambda *arguments: None)
    monkeypatch.setattr("rlx.analysis.score_figures.save", lambda figure, file: made.update({file.name: figure}))
    return made


@pytest.fixture
def compare(figures):
    return lambda *more, metrics=(): comparison.compare([Path("runs"), *more], "out", metrics)
