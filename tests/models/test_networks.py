from dataclasses import replace
from math import cos, pi, sin

import pytest
import torch

from depthcue.models.architectures.binsformer import BinsFormer
from depthcue.models.architectures.bts import Bts, planar_guidance
from depthcue.models.base import DepthNetwork, DepthRange
from depthcue.models.layers.bins import bin_centres, depth_from_bins
from depthcue.models.layers.deformable import DeformableLayer, sinusoidal_encoding
from depthcue.models.layers.encoders import first_convolution
from depthcue.training import make_recipe

DEPTH = DepthRange(mean=16, maximum=80)
IMAGE = {"I": 3}
AUTY = {"I": 3, "F": 3, "S": 25, "C": 25, "A": 1}
SWIN_L = "swin_large_patch4_window7_224"


def count(architecture, layout=IMAGE, part=""):
    with torch.device("meta"):
        network = architecture.build(layout, DEPTH)
    return sum(p.numel() for p in network.get_submodule(part).parameters())


def published(model, data="kitti"):
    return make_recipe(model, data).architecture


@pytest.mark.parametrize(
    ("architecture", "part", "parameters"),
    [
        (published("bts"), "", 47_000_688),
        (published("bts"), "decoder", 20_528_688),
        (published("adabins"), "decoder", 43_993_472),
        (published("adabins"), "bins", 5_890_048 + 33_024),
        (published("auty"), "decoder", 17_233_568),
        (published("binsformer", "nyu"), "", 49_227_860),
        (BinsFormer(SWIN_L, width=512, scenes=25), "", 254_620_974),
    ],
)
def test_parameters_are_as_many_as_published(architecture, part, parameters):
    assert count(architecture, part=part) == parameters


def test_and_so_are_the_rounded_totals():
    # The originals keep a normalisation, and BTS a classifier, that they never use.
    assert round((count(published("adabins")) + 2 * 2048) / 1e6, 2) == 78.26
    assert round((count(published("auty")) + 2 * 1280) / 1e6, 2) == 29.67
    assert round((count(Bts("resnet50")) + 2_049_000) / 1e6, 1) == 49.5
    assert round(count(Bts("densenet121")) / 1e6, 1) == 21.2


def test_auty_has_73_channels_with_all_cues():
    assert count(published("auty"), AUTY) - count(published("auty")) == 20_440
    with torch.device("meta"):
        assert first_convolution(published("auty").build(AUTY, DEPTH).encoder)[1].in_channels == 73


def test_planar_guidance_by_hand():
    shares = torch.tensor([0.5, 0.125, 0.25])  # of a tilt of 60 degrees, a full turn and the range
    depth = planar_guidance(shares.logit().view(1, 3, 1, 1), 2)[0, 0]
    slope, level = sin(pi / 6) * cos(pi / 4), cos(pi / 6)
    expected = [[0.25 / (slope * (u + v) + level) for u in (-0.25, 0.25)] for v in (-0.25, 0.25)]
    assert torch.allclose(depth, torch.tensor(expected))
    facing_right = planar_guidance(torch.tensor([0, -30.0, 0]).view(1, 3, 1, 1), 2)[0, 0]
    assert facing_right[0, 0] == facing_right[1, 0] > facing_right[0, 1]
    steepest = torch.tensor([0.9999, 0.125, 0.5]).logit()  # its far corner is past edge-on
    assert planar_guidance(steepest.view(1, 3, 1, 1), 8).min() > 0


def test_bins_by_hand():
    centres = bin_centres(torch.tensor([[0.1, 0.3, 0.6]]), 10.001)
    assert centres[0].tolist() == pytest.approx([0.501, 2.501, 7.001])
    keys = torch.tensor([[[1.0], [2], [1]]]).log()
    assert depth_from_bins(torch.ones(1, 1, 1, 1), keys, centres).item() == pytest.approx(3.126)


def test_the_sine_code_counts_cells_from_one_as_detrs_does():
    code = sinusoidal_encoding((4, 8), 8, torch.device("cpu"))
    y, x = 2 * pi * 1 / 4, 2 * pi * 3 / 8  # of the first row's third cell
    expected = [
        wave(angle / slower) for angle in (y, x) for slower in (1, 100) for wave in (sin, cos)
    ]
    assert code[2].tolist() == pytest.approx(expected, abs=1e-6)
    assert not published("binsformer").centred_code


def test_autys_baseline_without_bins_has_the_encoder_of_its_published_score():
    assert published("auty-plain", "nyu").encoder == "tf_efficientnet_b5.ap_in1k"
    assert published("auty", "nyu").encoder == "tf_efficientnet_b1.ap_in1k"


def test_deformable_attention_reads_where_it_points():
    layer = DeformableLayer(width=1, hidden=1, heads=1, levels=1, points=1)
    layer.reset_sampling_offsets()  # its one point lies a cell to the right
    for linear in layer.values, layer.output:
        linear.weight.data.fill_(1), linear.bias.data.zero_()
    read = layer.attend(torch.arange(1.0, 7).view(1, 6, 1), torch.zeros(6, 1), [(2, 3)])
    assert read.flatten().tolist() == pytest.approx([2, 3, 0, 5, 6, 0], abs=1e-5)


@pytest.mark.parametrize("model", ["bts", "adabins", "binsformer", "auty-plain"])
@pytest.mark.parametrize("encoder", ["test_resnet", "test_convnext", "test_efficientnet"])
def test_any_size_and_encoder_gives_float32_metres_and_every_weight_a_gradient(model, encoder):
    architecture = replace(make_recipe(model, "small").architecture, encoder=encoder)
    network = DepthNetwork(architecture, AUTY, DEPTH)
    for size in (1, 1), (37, 131), (200, 190):
        with torch.autocast("cpu", torch.bfloat16, enabled=size == (1, 1)):
            found = network(torch.randn(1, 57, *size))
        assert found.depth.shape == (1, 1, *size) and found.depth.dtype == torch.float32
        assert found.depth.min() > 0 and found.depth.isfinite().all()
    found.depth.sum().backward()
    assert [name for name, each in network.named_parameters() if each.grad is None] == []


def test_an_outlandish_cue_is_limited_except_in_a_run_that_was_stored_without_limits():
    network = DepthNetwork(make_recipe("pix2pix", "small").architecture, {"I": 3, "F": 3}, DEPTH)
    network.set_statistics(torch.ones(6), torch.full((6,), 0.5))
    inputs = torch.tensor([255.0, 0, 1, 2, 34, -34]).view(1, 6, 1, 1)
    assert network.prepare_inputs(inputs).ravel().tolist() == [508, -2, 0, 2, 10, -10]
    network.load_state_dict({}, strict=False)  # as when a run has no best weights to restore
    older = network.state_dict()
    del older["limits"]
    network.load_state_dict(older)
    assert network.prepare_inputs(inputs).ravel().tolist() == [508, -2, 0, 2, 66, -70]
