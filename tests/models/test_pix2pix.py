import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from depthcue.models.architectures.pix2pix import Discriminator, InstanceNorm, Pix2pix
from depthcue.models.base import DepthNetwork, DepthRange

DEPTH = DepthRange(mean=16, maximum=256)


def layers(module, kind):
    found = [each for each in module.modules() if isinstance(each, kind)]
    assert all(each.kernel_size == (4, 4) and each.padding == (1, 1) for each in found)
    return [(each.in_channels, each.out_channels, each.stride[0]) for each in found]


def test_the_generator_is_the_thesis_table_6():
    with torch.device("meta"):
        generator = Pix2pix().build({"I": 3, "R": 36}, DEPTH)
    down = [(39, 64), (64, 128), (128, 256), (256, 512), *[(512, 512)] * 4]
    up = [(512, 512), *[(1024, 512)] * 3, (1024, 256), (512, 128), (256, 64), (128, 1)]
    assert layers(generator, nn.Conv2d) == [(*pair, 2) for pair in down]
    assert layers(generator, nn.ConvTranspose2d) == [(*pair, 2) for pair in up]
    assert sum(isinstance(each, InstanceNorm) for each in generator.modules()) == 13
    assert [isinstance(up[-1], nn.Dropout) for up in generator.up] == [True] * 3 + [False] * 4


def test_the_discriminator_is_the_thesis_table_7():
    table = [(4, 64, 2), (64, 128, 2), (128, 256, 2), (256, 512, 1), (512, 1, 1)]
    assert layers(Discriminator(64), nn.Conv2d) == table
    patches = Discriminator(2)(torch.rand(1, 3, 256, 256), torch.rand(1, 1, 256, 256))
    assert patches.shape == (1, 1, 30, 30)  # as in the pix2pix paper


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 40), st.booleans())
def test_any_size_starts_near_the_mean_depth(height, width, channels, log_depth):
    torch.manual_seed(0)
    network = DepthNetwork(Pix2pix(width=2, log_depth=log_depth), {"R": channels}, DEPTH)
    with torch.autocast("cpu", torch.bfloat16):
        depth = network(torch.randn(2, channels, height, width)).depth
    assert depth.dtype == torch.float32
    assert depth.shape == (2, 1, height, width) and 8 < depth.median() < 32
    assert Discriminator(2)(depth.expand(-1, 3, -1, -1), depth).isfinite().all()


def test_a_constant_channel_becomes_zero():
    network = DepthNetwork(Pix2pix(width=2), {"I": 3}, DEPTH)
    network.set_statistics(torch.tensor([100, 0, 50.0]), torch.tensor([1e-5, 0, 10]))
    network.body = nn.Identity()
    normalised = network(torch.tensor([100.00001, 0, 70])[None, :, None, None])
    assert normalised.flatten().tolist() == pytest.approx([0, 0, 2], abs=1e-4)
