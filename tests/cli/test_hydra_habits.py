import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins

from rlx.cli.completion import SCRIPTS, completions

from helpers import QUICK, ROOT, assert_same_run, train

GYM = ("env=gym", "env.id=CartPole-v1")


@pytest.fixture
def cfg(cli):
    def printed(*arguments):
        status, output = cli("train", "--cfg", "job", *arguments)
        assert status == 0, output
        return yaml.safe_load(output)

    return printed


def test_cfg_prints_the_settings_that_show_does_and_they_can_be_read_back(cli, cfg):
    settings = cfg("algo=ppo", "algo.lr=0.5")
    assert settings == yaml.safe_load(cli("train", "--show", "algo=ppo", "algo.lr=0.5")[1])
    assert cfg("algo=ppo", "algo.lr=0.5", "-p", "algo") == settings["algo"]
    assert not any(Path().iterdir())
    Path("saved.yaml").write_text(yaml.dump(settings))
    assert cfg("--config-name", "saved") == settings


def test_a_runs_config_gives_that_run_again(cli):
    first = train("steps=160", "algo.lr=0.01").path
    assert cli("train", "--config-path", first, "--config-name", "config", "run_dir=again")[0] == 0
    assert_same_run(first, "again")


def test_what_rlx_derived_for_a_run_is_decided_afresh(cfg):
    typed = (*QUICK, "steps=160", "device=auto", "log.every=auto", "compile=eager", "algo.lr=0.01")
    run = train(*typed, "run_dir=run", base=()).path
    assert yaml.safe_load((run / "config.yaml").read_text())["log"]["every"] == 1
    again = cfg("-cn", run / "config.yaml", "steps=4000")
    assert (again["device"], again["threads"], again["log"]["every"], again["run_dir"]) == ("auto",) * 3 + (None,)
    assert (again["compile"], again["eval"]["every"], again["algo"]["lr"]) == ("eager", 320, 0.01)
    assert again["algo"]["lr_schedule"]["steps"] == 4000
    other = cfg("-cn", run, "algo=ppo")
    assert (other["names"]["replay"], other["env"]["num_envs"]) == ("none", 4)


def test_a_config_of_format_1_is_a_start_too(cfg):
    shutil.unpack_archive(ROOT / "tests/data/format_1_own_parts.zip")
    settings = cfg("-cn", "sweep/1_algo=c51/config.yaml")
    assert (settings["names"]["algo"], settings["threads"], settings["network"]["hidden"]) == ("c51", "auto", [4])


def test_a_file_of_ones_own_builds_on_the_built_in_config(cfg):
    Path("config.yaml").write_text("defaults:\n  - algo: ppo\nseeds: 2\nalgo:\n  lr: 0.5\n")
    settings = cfg("--config-path", ".", "seeds=3")
    assert (settings["names"]["algo"], settings["algo"]["lr"], settings["seeds"]) == ("ppo", 0.5, 3)


def test_the_schemas_of_hydras_optuna_plugin_are_neither_applied_nor_lost(cli, monkeypatch):
    Plugins.instance()
    schemas = ConfigStore.instance().repo["hydra"]["sweeper"]
    monkeypatch.setitem(schemas, "optuna.yaml", None)
    ConfigStore.instance().store("optuna", {"foreign": 1}, group="hydra/sweeper")
    status, output = cli("train", "--config-dir", ".", "--cfg", "hydra", "hydra/sweeper=optuna")
    assert (status, "foreign" in output, "optuna.yaml" in schemas) == (0, False, True)


def test_no_experiment_can_be_asked_for(cfg):
    assert cfg("experiment=null") == cfg()


def test_an_item_of_a_list_can_be_deleted(cfg):
    assert cfg(*GYM, "env.kwargs.l=[1,2,3]", "~env.kwargs.l.0")["env"]["kwargs"] == {"l": [2, 3]}
    assert cfg("network.hidden=[8,16]", "~network.hidden.1")["network"]["hidden"] == [8]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-cn missing", "There is no config missing"),
        ("-cn list", "not a config"),
        ("--cfg job -p algo.lrr", "Did you mean algo.lr?"),
        ("-p algo", "Add --cfg job"),
        ("network.hidden=[8] ~network.hidden.1", "has 1 item(s)"),
        ("network.hidden=[8] network.hidden.x=1", "does not fit"),
    ],
)
def test_a_mistake_gets_one_line(arguments, words, cli):
    Path("list.yaml").write_text("[1]")
    status, output = cli("train", *arguments.split())
    assert (status, output.count("\n"), words in output) == (2, 1, True), output


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rlx tr", ["train"]),
        ("rlx train --sh", ["--show"]),
        ("rlx train --cfg j", ["job"]),
        ("rlx train rep", ["replay.", "replay="]),
        ("rlx train -m algo=dqn,pp", ["algo=dqn,ppo"]),
        ("rlx train algo=ppo algo.gae", ["algo.gae_lambda="]),
        ("rlx train algo=dqn algo.gae", []),
        ("rlx train hydra/sweeper=o", ["hydra/sweeper=optuna"]),
        ("rlx resume run eval.ev", ["eval.every="]),
        ("rlx train algo=nothing 'se", []),
    ],
)
def test_a_word_is_completed(line, expected):
    assert completions(line) == expected


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash")
def test_bash_is_given_what_follows_the_equals_sign():
    typed = "COMP_WORDBREAKS=' ='; COMP_LINE='rlx train env=acro'; COMP_POINT=${#COMP_LINE}"
    script = f'rlx() {{ "$0" -m rlx "$@"; }}\n{SCRIPTS["bash"]}\n{typed}; _rlx rlx; echo "${{COMPREPLY[@]}}"'
    assert subprocess.check_output(["bash", "-c", script, sys.executable], text=True) == "acrobot\n"
