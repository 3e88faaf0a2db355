"""A constructor with **kwargs takes its parents' settings too."""

import pytest
from torch import nn

from rlx.algorithms.dqn import DQN
from rlx.config.schema import arguments_of
from rlx.core.errors import UsageError
from rlx.envs.adapters.gym import GymTask
from rlx.networks.mlp import MLP
from rlx.replay.uniform import UniformReplay
from rlx.run.build import build

from helpers import QUICK, config_of, train


class Mine(DQN):
    def __init__(self, setup, *, alpha: float, **settings):
        super().__init__(setup, **settings)
        self.alpha = alpha


class Between(Mine):
    pass


class Deeper(Between):
    def __init__(self, *args, gamma: str, **kwargs):
        super().__init__(*args, gamma={"half": 0.5}[gamma], **kwargs)


class Fixed(DQN):
    def __init__(self, setup, **settings):
        super().__init__(setup, double=True, max_grad_norm=1.0, **settings)


class Faulty(DQN):
    def __init__(self, setup, **settings):
        (lambda gamma: None)()


class Net(MLP):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


class OwnShape(MLP):
    def __init__(self, **kwargs):
        super().__init__((4,), **kwargs)


class Plain(nn.Module):
    def __init__(self, width: int, **kwargs):
        super().__init__(**kwargs)


class Env(GymTask):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)


class Memory(UniformReplay):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)


def use(**targets):
    return [f"{group}._target_={__name__}:{target.__name__}" for group, target in targets.items()]


def built(*overrides):
    return build(config_of(*QUICK, *overrides))


def test_subclasses_in_every_group_train():
    train(*use(algo=Mine, network=Net, env=Env, replay=Memory), "algo.alpha=2")


def test_several_levels_and_the_nearest_declaration_wins():
    algorithm = built(*use(algo=Deeper), "algo.alpha=2", "algo.gamma=half").algorithm
    assert (algorithm.alpha, algorithm.gamma) == (2.0, 0.5)


def test_module_and_object_add_nothing():
    assert list(arguments_of(Plain, ()).model_fields) == ["width"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("algo.gama=0.9", "Unknown key algo.gama. Did you mean algo.gamma?"),
        ("algo.gama=null", "Unknown key algo.gama"),
        ("algo.gamma=2", "algo.gamma=2 is not allowed"),
        ("algo.alpha=null", "algo.alpha=null is not allowed"),
        ("~algo.gamma", "algo.gamma has no value"),
    ],
)
def test_keys_are_still_checked(override, message):
    with pytest.raises(UsageError, match=message):
        built(*use(algo=Mine), "algo.alpha=2", override)


def test_a_fixed_argument_in_the_config_is_one_line(cli):
    status, text = cli("train", *QUICK, *use(algo=Fixed))
    assert status != 0
    assert "algo.double is set by Fixed's constructor" in text
    assert len(text.splitlines()) == 1


def test_a_fixed_argument_can_be_left_out_and_the_run_resumes(cli):
    run = train(*use(algo=Fixed, network=OwnShape), "~algo.double", "algo.max_grad_norm=null")
    assert cli("resume", run.path, "steps=800")[0] == 0


def test_other_type_errors_are_not_blamed_on_the_config():
    with pytest.raises(TypeError, match="lambda"):
        built(*use(algo=Faulty))
