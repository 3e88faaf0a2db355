"""The manual's commands, examples and links."""

import re
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

import pytest
from torch import nn

from rlx.algorithms.base import Algorithm
from rlx.config.catalog import Catalog
from rlx.config.compose import compose, values_of
from rlx.config.schema import CHANGEABLE, AssessmentOptions, MatchOptions, flatten
from rlx.config.validate import check_component, check_config, check_options
from rlx.core.imports import importing_from
from rlx.envs.task import Task

from helpers import ROOT, assert_same_run, summary

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
pages = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.stem)


class Accepted(Exception):
    """The command was understood, and is about to start its work."""


def accept(*arguments, **options):
    raise Accepted


def check_groups(config, *arguments):
    with importing_from(Path.cwd()):
        check_component(config, "algo", Algorithm, "setup")
        check_component(config, "env", Task)
        check_component(config, "network", nn.Module, "input_shape", "task")
    accept()


def write_files_of(page):
    """An example that is a file has its name in one of its first comments."""
    for content in re.findall(r"```(?:python|yaml)\n(.*?)```", page.read_text(), re.DOTALL):
        if named := re.search(r"^# (\S+\.(?:py|yaml))$", content, re.MULTILINE):
            Path(named[1]).parent.mkdir(parents=True, exist_ok=True)
            Path(named[1]).write_text(content)


def commands_of(page):
    text = page.read_text().replace("\\\n", "")
    lines = [line for block in re.findall(r"```bash\n(.*?)```", text, re.DOTALL) for line in block.splitlines()]
    lines += re.findall(r"`(rlx train [^`\[…]*=[^`…]*)`", text)
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rlx ")]


@pages
def test_every_command_is_accepted(page, cli, monkeypatch):
    write_files_of(page)
    monkeypatch.setattr("rlx.run.training.start_run", check_groups)
    monkeypatch.setattr("rlx.sweep.processes.job_context", lambda: None)
    monkeypatch.setattr(
        "rlx.sweep.sweeping.check_job", lambda job, _, catalog, __: check_groups(check_config(compose(job, catalog)))
    )
    for work in ("inference.policy.load_policy", "analysis.comparison.compare", "estimation.estimator.estimate"):
        monkeypatch.setattr(f"rlx.{work}", accept)
    for command in commands_of(page):
        # These two need the run in order to judge their settings.
        if command[0] == "resume":
            assert set(values_of(command[2:])) <= set(CHANGEABLE)
        elif command[0] == "eval":
            check_options(
                MatchOptions if page.stem in ("board-games", "benchmarks") else AssessmentOptions,
                {key: value for key, value in values_of(command[2:]).items() if not key.startswith("env.")},
            )
        else:
            with suppress(Accepted):
                status, output = cli(*command)
                assert status == 0, (command, output)


@pages
def test_every_link_and_script_exists(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
    assert [name for name in re.findall(r"\bscripts/[\w.-]*\w", page.read_text()) if not (ROOT / name).exists()] == []


def test_every_algorithm_and_study_is_in_the_manual():
    text = "".join(page.read_text() for page in PAGES)
    assert [
        name for group in ("algo", "experiment") for name in Catalog().options(group) if f"{name}`" not in text
    ] == []
    assert f"{len(Catalog().options('algo'))} algorithms" in (ROOT / "README.md").read_text()


def example_command(number):
    write_files_of(page := ROOT / "docs/new-algorithm.md")
    return [*commands_of(page)[number], "seeds=2", "compile=true"]


@pytest.mark.parametrize(
    ("number", "threshold"), [(0, 475), *(pytest.param(*x, marks=pytest.mark.slow) for x in [(1, -300), (2, 475)])]
)
def test_an_example_algorithm_learns(number, threshold, cli):
    assert cli(*example_command(number), "eval.episodes=5", "run_dir=run")[0] == 0
    assert min(summary("run", seed)["best_return"] for seed in range(2)) >= threshold


@pytest.mark.parametrize(
    ("number", "pinned"),
    [
        (0, "algo.lr_schedule.steps=1280 algo.epsilon.steps=1000 algo.head_start=0"),
        (1, "algo.train_every=3"),
        (2, "algo.lr_schedule.steps=1280 algo.train_every=256"),
    ],
)
def test_an_example_algorithm_compiles_resumes_exactly_and_exports(number, pinned, cli):
    short = [*example_command(number), *pinned.split(), "steps=1280", "log.every=32", "eval.every=1152"]
    short += ["eval.episodes=1", "eval.max_steps=10"]
    status, output = cli(*short, "run_dir=straight")
    assert (status, "eager" in output) == (0, False)
    assert cli(*short, "run_dir=stopped", "steps=1152")[0] == cli("resume", "stopped", "steps=1280")[0] == 0
    assert_same_run(Path("straight"), Path("stopped"), seeds=2)
    assert number != 1 or cli("export", "straight")[0] == 0  # The others keep their parents' policies.


def test_munchausen_dqn_is_short_and_uses_public_names_alone():
    write_files_of(ROOT / "docs/new-algorithm.md")
    source = Path("munchausen.py").read_text()
    assert len(source.splitlines()) <= 25
    assert re.findall(r"\brlx\.|\._[a-z]", source) == []


def examples_of(name):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / name).read_text(), re.DOTALL)
    return [pytest.param(code, id=f"{name}-{number}") for number, code in enumerate(blocks) if "rlx.train(" in code]


@pytest.mark.parametrize("code", [*examples_of("from-stable-baselines3.md"), *examples_of("memory.md")])
def test_an_example_in_python_runs(code, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", script := ModuleType("__main__"))
    exec(code, vars(script))
    assert script.run.returns


def test_the_keys_given_for_stable_baselines3s_hyperparameters_exist():
    text = (ROOT / "docs/from-stable-baselines3.md").read_text()
    named = set(re.findall(r"`((?:algo|env|eval|log|network|replay)\.[\w.]+)", text))
    choices = [("algo=dqn", "env=atari", "env.game=pong"), ("algo=ppo", "network=lstm"), ("algo=sac",)]
    known = {key for lines in choices for key in flatten(compose(lines))}
    assert named - known - {"algo.lr_schedule", "env.kwargs"} == set()
