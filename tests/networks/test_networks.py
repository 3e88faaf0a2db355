from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlx.envs.observations import ObservationFormat
from rlx.networks.cnn import NatureCNN
from rlx.networks.encoder import VectorEncoder
from rlx.networks.shared_patches import distinct_patches

from helpers import advanced, parts_of, stack_of


def test_the_nature_network_has_the_published_size():
    algorithm = parts_of("env=pong", "network=nature_cnn", "env.num_envs=1").algorithm
    assert sum(parameter.numel() for parameter in stack_of(algorithm).modules[0].parameters()) == 1_687_206


@pytest.mark.parametrize("form", ["mean", "max"])
def test_dueling_values_do_not_depend_on_the_rest_of_the_batch(form):
    network = stack_of(parts_of(f"algo.dueling={form}").algorithm).modules[0]
    batch = torch.randn(9, 4, generator=torch.Generator().manual_seed(0)) * 5
    torch.testing.assert_close(network(batch)[3:4], network(batch[3:4]))


def pong_frames():
    replay = advanced(parts_of("env=pong", "env.num_envs=2", "network.hidden=[8]").algorithm, 200).replay
    return replay.sample([200]).observation[0]


def noise(share, shape):
    random = np.random.default_rng(0)
    return np.where(random.random(shape) < share, random.integers(256, size=shape), 90).astype(np.uint8)


@pytest.mark.parametrize(
    "make_images",
    # These share patches in all three layers, or in fewer, down to none.
    [
        pong_frames,
        *(lambda s=s: noise(s, (5, 4, 84, 84)) for s in (0, 5e-4, 2e-3, 1)),
        lambda: noise(1e-3, (2, 3, 45, 54)),
    ],
)
def test_sharing_patches_changes_neither_outputs_nor_gradients(make_images):
    images = torch.from_numpy(make_images())
    torch.manual_seed(0)
    network = NatureCNN(images.shape[1:], SimpleNamespace(background=80.0), hidden=[16], layer_norm=False)
    direction = torch.randn(len(images), 16)
    shared, plain = network(images), network((images.float() - 80) / 128)
    torch.testing.assert_close(shared, plain, atol=1e-6, rtol=1e-5)
    gradients = (torch.autograd.grad(output, network.parameters(), direction) for output in (shared, plain))
    for found, expected in zip(*gradients, strict=True):
        assert (found - expected).norm() <= 1e-4 * expected.norm()


@given(st.integers(1, 3), st.integers(1, 3), st.integers(1, 4), st.integers(0, 100))
def test_distinct_patches_are_distinct_and_rebuild_the_grid(kernel, stride, values, seed):
    grid = np.random.default_rng(seed).integers(values, size=(2, 2, 7, 8)).astype(np.uint32)
    numbers, patches = distinct_patches(grid, (kernel, kernel), (stride, stride))
    assert len(np.unique(patches, axis=0)) == len(patches)
    for (image, _, row, column), number in np.ndenumerate(numbers):
        patch = grid[image, :, row * stride : row * stride + kernel, column * stride : column * stride + kernel]
        assert patches[number].tolist() == patch.ravel().tolist()


def test_the_encoder_makes_categories_one_hot_and_rescales_what_is_bounded():
    box = spaces.Box(np.array([2, -np.inf], np.float32), np.array([6, 0], np.float32))
    observations = ObservationFormat(spaces.Tuple((spaces.Discrete(3, start=10), box, spaces.MultiDiscrete([2, 2]))))
    packed = observations.pack((12, np.array([5, -7]), np.array([1, 0])))
    encoded = VectorEncoder(observations, rescale=True)(torch.tensor(packed[None]).float())
    assert encoded.tolist() == [[0, 0, 1, 0.5, -7, 0, 1, 1, 0]]
    assert observations.unpack(packed)[0] == 12
