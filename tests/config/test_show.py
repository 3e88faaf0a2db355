"""--show says where each value came from."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rlx.config.catalog import Catalog
from rlx.config.compose import compose
from rlx.config.validate import check_config

TYPED, TUNED = "command line", "tuned/dqn/cartpole.yaml"
GLOBAL = "# @package _global_\n"


@pytest.fixture
def show(cli):
    """The comment on each dotted key, once the output is known to load to the run's settings."""

    def run(*overrides, files=None, folder="mine"):
        for name, text in (files or {}).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text, "utf-8")
        status, text = cli("train", *overrides, "--show", *(["--config-dir", folder] if files else []))
        assert status == 0, text
        config = check_config(compose(overrides, Catalog(Path(folder) if files else None)))
        assert yaml.safe_load(text) == config.model_dump(exclude={"overrides", "unit", "automatic"})
        comments = dict(comments_in(yaml.compose(text), text))
        assert not {"", "default"} & set(comments.values())
        return comments

    return run


def comments_in(node, text, key=()):
    if isinstance(node, yaml.ScalarNode) or node.flow_style:
        yield ".".join(key), text[node.end_mark.index :].partition("\n")[0].strip().removeprefix("# ")
        return
    for index, item in enumerate(node.value):
        name, child = (item[0].value, item[1]) if isinstance(node, yaml.MappingNode) else (str(index), item)
        yield from comments_in(child, text, (*key, name))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", {"seed": "config.yaml", "algo.gamma": "algo/dqn.yaml", "algo.lr": TUNED, "names.algo": "config.yaml"}),
        ("", {"network.hidden": TUNED, "steps": TUNED, "network.activation": "config.yaml", "algo.head_start": TUNED}),
        ("", {"algo.epsilon.end": TUNED, "algo.epsilon.start": "algo/dqn.yaml", "env.kwargs": "env/gym.yaml"}),
        ("algo.gamma=0.99 +seed=1 ++seeds=2", {"algo.gamma": TYPED, "seed": TYPED, "seeds": TYPED}),
        ("~algo.max_grad_norm network.hidden=[8,8]", {"algo.max_grad_norm": TYPED, "network.hidden": TYPED}),
        ("algo.epsilon={start:0.5}", {"algo.epsilon.start": TYPED, "algo.epsilon.end": TUNED}),
        ("env.kwargs.a=1 ~env.kwargs.a", {"env.kwargs": TYPED}),
        ("steps=5e3", {"steps": TYPED, "algo.lr_schedule.steps": f"{TYPED} (steps)"}),
        ("steps=5e3", {"algo.epsilon.steps": f"{TYPED} (steps)", "algo.head_start": f"{TUNED}, {TYPED} (steps)"}),
        ("steps=1e6 env=gym env.id=X", {"algo.epsilon.steps": "algo/dqn.yaml"}),
        ("steps=1e6 env=gym env.id=X", {"algo.lr_schedule.steps": f"{TYPED} (steps)"}),
        ("minutes=1", {"steps": "config.yaml", "algo.lr_schedule.steps": TUNED}),
        ("steps=null", {"steps": TUNED}),
        ("steps='${rlx.sum:${suggested.steps},1}'", {"steps": f"{TUNED}, {TYPED}"}),
        ("algo=rainbow", {"names.algo": TYPED, "names.replay": "algo/rainbow.yaml"}),
        ("algo=rainbow", {"algo.n_step": "algo/rainbow.yaml", "replay.epsilon": "replay/prioritized.yaml"}),
        ("env=pong", {"names.network": "env/pong.yaml", "algo.lr": "tuned/dqn/pong.yaml"}),
        ("experiment=overestimation", dict.fromkeys(["seeds", "names.env"], "experiment/overestimation.yaml")),
        ("run_dir=é[#]${x}", {"run_dir": TYPED}),
    ],
)
def test_built_in_files_and_overrides(show, overrides, expected):
    assert expected.items() <= show(*overrides.split()).items()


@pytest.mark.parametrize(
    "overrides", ["algo=alphago env=go steps=1e6", "algo=value_iteration env=gridworld", "algo=mappo env=simple_tag"]
)
def test_every_value_has_an_origin(show, overrides):
    show(*overrides.split())


def test_own_files_build_on_others(show):
    files = {
        "algo/base.yaml": GLOBAL + "defaults: [dqn, _self_]\nalgo: {gamma: 0.99, tau: 0.1, n_step: 2}",
        "algo/top.yaml": "\ufeff" + GLOBAL + "defaults: [base, _self_]\nalgo: {tau: 0.1, n_step: '???'}",
        "network/wide.yaml": "defaults: [_self_, mlp]\nactivation: tanh\nwidth: 3",
    }
    shown = show("algo=top", "network=wide", files=files)
    assert shown["algo.gamma"] == shown["algo.n_step"] == "mine/algo/base.yaml"
    assert shown["algo.tau"] == "mine/algo/top.yaml"
    assert (shown["network.width"], shown["network.activation"]) == ("mine/network/wide.yaml", "config.yaml")


def test_interpolations_and_lists_in_an_own_file(show, monkeypatch):
    monkeypatch.setenv("RLX_TEST_NAME", "x")
    kwargs = {
        **{"a": 1, "near": "${.a}", "text": "seed ${seed}", "escaped": "\\${seed}", "pair": [1, "${..a}"]},
        **{"copy": "${algo.epsilon}", "first": "${network.hidden[0]}", "sizes": [1, 2], "long": list(range(40))},
        **{"named": "${oc.env:RLX_TEST_NAME}", "absent": "${oc.select:nothing,3}", 7: {"x.y": "${rlx.min:5,${seed}}"}},
    }
    files = {"experiment/e.yaml": GLOBAL + yaml.safe_dump({"env": {"kwargs": kwargs}}, sort_keys=False)}
    shown = show("experiment=e", "env.kwargs.a=2", "env.kwargs.sizes.1=5", "env.kwargs.long.3=0", files=files)
    own = "mine/experiment/e.yaml"
    expected = {
        **{"near": f"{TYPED} (env.kwargs.a)", "text": "config.yaml (seed)", "escaped": own, "absent": own},
        **{"pair": f"{own}, {TYPED} (env.kwargs.a)", "sizes": f"{own}, {TYPED}", "long.2": own, "long.3": TYPED},
        **{"copy.end": f"{TUNED} (algo.epsilon.end)", "first": f"{TUNED} (network.hidden.0)"},
        **{"named": "environment variable RLX_TEST_NAME", "7.x.y": "config.yaml (seed)"},
    }
    assert {key: shown[f"env.kwargs.{key}"] for key in expected} == expected


def test_text_stays_text(show):
    texts = [
        "a # b",
        "a\nb: 1\n",
        "é 日本 🎲",
        "\u2028\x85\t\x1b",
        "",
        " ",
        "null",
        "---",
        "? x",
        "'\"",
        "a, b]",
        "x " * 900,
    ]
    kwargs = {"all": texts, "deep": [{text: [text]} for text in texts], "bytes": b"\0" * 90, "none": []}
    kwargs |= {text: text for text in texts} | {"sections": {text: {"x": text} for text in texts}}
    files = {"experiment/e.yaml": GLOBAL + yaml.safe_dump({"env": {"kwargs": kwargs}})}
    shown = show("experiment=e", files=files, folder="é #\nseed: 5")
    assert shown["env.kwargs.a # b"] == "é #\\nseed: 5/experiment/e.yaml"


def test_comments_are_aligned_and_torch_is_not_imported():
    code = "import sys; from rlx.cli.main import main; main(['train', '--show']); assert 'torch' not in sys.modules"
    text = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert len({line.index("#") for line in text.splitlines() if "#" in line}) == 1
    assert "  hidden: [128] " in text
