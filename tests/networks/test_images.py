import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlx
from rlx.cli.main import main
from rlx.envs.observations import ObservationFormat
from rlx.networks.encoder import ImageEncoder

from helpers import QUICK, assert_same_run, extended, latest, parts_of, slow_but, stack_of, train


def spot(shape, **kwargs):
    given = {"shape": str(list(shape)).replace(" ", "")} | kwargs
    return (
        "env=gym",
        "env.id=composites:Spot-v0",
        "env.workers=1",
        *(f"env.kwargs.{key}={value}" for key, value in given.items()),
    )


def convolutions(*settings):
    network = stack_of(parts_of(*settings).algorithm).modules[0]
    return [layer for layer in network.modules() if isinstance(layer, nn.Conv2d)]


@pytest.mark.parametrize(
    ("shape", "dtype", "arranged"),
    [
        ((84, 84), np.uint8, (1, 84, 84)),
        ((40, 50), np.float32, (1, 40, 50)),
        ((7, 7, 3), np.uint8, (3, 7, 7)),
        ((10, 10, 10), bool, (10, 10, 10)),
        ((8, 8, 12), np.float32, (12, 8, 8)),
        ((4, 96, 96), np.uint8, (4, 96, 96)),
        ((4, 60, 80, 3), np.uint8, (12, 60, 80)),
        ((2, 3, 60, 80), np.uint8, (6, 60, 80)),
        ((5, 5), np.float32, None),
        ((4, 128), np.uint8, None),
        ((15, 20), np.float32, None),
        ((3, 3, 2), np.uint8, None),
    ],
)
def test_which_arrays_are_images(shape, dtype, arranged):
    form = ObservationFormat(spaces.Box(0, 1, shape, dtype))
    found = [ImageEncoder(form, part, channels_last=part.channels_last).shape for part in form.images]
    assert found == ([arranged] if arranged else [])


def test_the_frames_of_a_stack_become_channels():
    form = ObservationFormat(spaces.Dict(a=spaces.Discrete(9), b=spaces.Box(0, 255, (2, 6, 5, 3), np.uint8)))
    frames = np.arange(180, dtype=np.uint8).reshape(2, 6, 5, 3)
    encoder = ImageEncoder(form, form.images[0], channels_last=True)
    image = encoder.arranged(torch.from_numpy(form.pack({"a": 7, "b": frames}))[None])
    assert np.array_equal(image[0, 4], frames[1, :, :, 1])


@pytest.mark.parametrize("shape", slow_but([(16, 16), (38, 45)], [(16, 16), (13, 30), (50, 50), (38, 45), (5, 90, 1)]))
def test_the_last_row_and_column_are_seen(shape):
    settings = spot(shape, layout="last" if len(shape) == 3 else "grey")
    (features,) = stack_of(parts_of(*settings).algorithm).modules[0].features.images
    images = torch.zeros(2, *shape, dtype=torch.uint8)
    images[1, -1, -1] = 255
    blank, marked = features(images if len(shape) == 3 else images.flatten(1))
    assert not torch.allclose(blank, marked)


def test_convolutions_can_be_turned_off():
    assert convolutions(*spot((12, 12)))
    assert not convolutions(*spot((12, 12)), "network.convolve=false")


@pytest.mark.parametrize("network", ["nature_cnn", "small_cnn"])
def test_a_named_convolutional_network_takes_a_stack_of_colour_frames(network):
    first, *_ = convolutions(*spot((2, 40, 40, 3), layout="stack"), f"network={network}", "replay.capacity=100")
    assert first.in_channels == 6


LEARNERS = [
    ("algo=ppo", *spot((7, 7, 3), layout="last", bright=2, flip=True)),
    ("algo=dqn", *spot((40, 40), flip=True)),
    ("algo=ppo", *spot((2, 10, 10, 3), layout="stack", dtype="float32", bright=5000)),
    ("algo=ppo", *spot((3, 42, 38), layout="first")),
]


@pytest.mark.slow
@pytest.mark.parametrize("settings", LEARNERS)
def test_images_are_learned_from(settings):
    assert latest(*settings, "steps=12000", "eval.every=0", "algo.gamma=0")["eval/return"] > 3.7


SHAPES = [spot((7, 7, 3), layout="last", flip=True), spot((40, 40)), spot((40, 40), flip=True)]


@pytest.mark.parametrize("settings", slow_but(SHAPES[:1], SHAPES))
def test_it_resumes_and_exports(settings):
    settings = (*settings, "replay.capacity=500", "algo.batch_size=8")
    run = train(*settings, "seeds=2").path
    assert_same_run(run, extended(*settings, "seeds=2", first=320, then=640, base=QUICK), seeds=2)
    assert main(["export", str(run)]) == 0


BESIDE_VECTORS = spot((7, 6, 3), layout="last", flip=True)


@pytest.mark.parametrize(("how", "words"), [("turn", r"shape \(3, 7, 6\)"), ("scale", "fractions")])
def test_an_image_in_a_dict_is_held_to_its_space(how, words):
    with pytest.raises(rlx.UsageError, match=f"{words}.* as observation.image"):
        train(*BESIDE_VECTORS, f"env.wrappers=[{{_target_:composites:Spoiled,how:{how}}}]")


def test_a_users_network_may_take_the_parts_one_by_one():
    settings = *BESIDE_VECTORS, "network=custom", "algo.normalise_observations=false", "steps=96"
    policy = rlx.load_policy(train(*settings, "network._target_=composites:ByParts").path)
    observation, _ = policy.task.make().reset(seed=0)
    packed = torch.tensor(policy.task.observations.pack(observation)[None], dtype=torch.float32)
    expected = [*np.eye(2)[observation["flip"]], *observation["image"][:, :, 0].max(axis=0) / 255]
    assert policy.module.networks["online"].features(packed)[0].tolist() == expected
    with pytest.raises(rlx.UsageError, match=r"takes bytes as observation\.image"):
        policy(observation | {"image": observation["image"] / 300})
    with pytest.raises(rlx.UsageError, match=r"not finite, in observation\.noise"):
        policy(observation | {"noise": observation["noise"] * np.nan})
    with pytest.raises(rlx.UsageError, match="takes_parts = True"):
        train(*settings, "network._target_=composites:ExpectsParts")
