import copy

import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file

from depthcue.core.errors import DepthcueError
from depthcue.models.architectures.adabins import AdaBins
from depthcue.models.architectures.binsformer import BinsFormer
from depthcue.models.architectures.bts import Bts
from depthcue.models.architectures.dino import Dino
from depthcue.models.architectures.dpt import Dpt, Transformer
from depthcue.models.base import DepthNetwork, DepthRange
from depthcue.models.layers.encoders import PyramidEncoder, first_convolution
from depthcue.models.layers.small_maps import SmallMapConv, use_small_map_convs
from depthcue.models.layers.vit import PartlyFrozenVit, VitArchitecture

IMAGE, WITH_CUES = {"I": 3}, {"I": 3, "R": 32, "F": 3, "O": 1}


@pytest.fixture(scope="module")
def swin():
    """By whether it pads before it shifts."""
    return {
        k: PyramidEncoder(BinsFormer(swin_pads_first=k), WITH_CUES).eval() for k in (True, False)
    }


def test_swin_takes_any_size(swin):
    encoder = swin[True]
    with torch.no_grad():
        shapes = [each.shape[1:] for each in encoder(torch.zeros(1, 39, 72, 136))]
    assert shapes == [(0, 36, 68), (96, 18, 34), (192, 9, 17), (384, 5, 9), (768, 3, 5)]


@pytest.mark.parametrize("size", [(14, 21), (11, 22), (9, 13)])
def test_swin_shifts_its_windows_as_torchvision_does(swin, size):
    def attention(block, x):
        attn, functional = block.attn, torchvision.models.swin_transformer
        return functional.shifted_window_attention(
            *(x, attn.qkv.weight, attn.proj.weight, attn._get_rel_pos_bias(), [7, 7], 3, [3, 3]),
            qkv_bias=attn.qkv.bias,
            proj_bias=attn.proj.bias,
        )

    x = torch.randn(2, *size, 96)
    for pads_first, encoder in swin.items():
        block = encoder.network.layers_0.blocks[1]
        with torch.no_grad():
            expected = x + attention(block, block.norm1(x))
            expected += block.mlp(block.norm2(expected))
            # timm's order, which older runs keep, agrees only where nothing is padded.
            assert torch.allclose(block(x), expected, atol=1e-5) == (pads_first or size == (14, 21))


def test_adabins_feeds_advprop_weights_imagenets_statistics(tmp_path):
    name, file = "tf_efficientnet_b0.ap_in1k", str(tmp_path / "weights.safetensors")
    save_file(timm.create_model(name).state_dict(), file)
    settings = AdaBins(name, weights=file, width=16)
    mean, deviation = settings.load_pretrained(settings.build(IMAGE, DepthRange(16, 80)))
    assert (mean / 255).tolist() == pytest.approx([0.485, 0.456, 0.406])
    assert (deviation / 255).tolist() == pytest.approx([0.229, 0.224, 0.225])


@pytest.mark.parametrize(
    "settings",
    [Bts("vit_tiny_patch16_224"), Bts("resnet1000"), Dpt("resnet18"), Dpt("test_convnext")],
)
def test_an_unsuitable_encoder_is_named(settings):
    with pytest.raises(DepthcueError, match=f"{settings.encoder} cannot be the encoder"):
        settings.build(IMAGE, DepthRange(16, 80))


def test_with_cues_a_pretrained_encoder_starts_as_it_was_and_then_heeds_them():
    original = timm.create_model("resnet18.a1_in1k", pretrained=True, features_only=True).eval()
    encoder = PyramidEncoder(Bts("resnet18.a1_in1k"), WITH_CUES).eval()
    mean, _ = encoder.load_pretrained()
    inputs = torch.randn(1, 39, 64, 64, requires_grad=True)
    assert torch.allclose(encoder(inputs)[-1], original(inputs[:, :3])[-1], atol=1e-4)
    assert mean.tolist() == pytest.approx([123.675, 116.28, 103.53])
    encoder(inputs)[-1].sum().backward()
    assert not inputs.grad[:, 3:].any()
    torch.optim.SGD(encoder.parameters(), 1e-6).step()
    encoder(inputs)[-1].sum().backward()
    assert inputs.grad[:, 3:].abs().amax((0, 2, 3)).all()


@pytest.mark.parametrize("name", ["densenet121", "tf_efficientnet_b1"])
def test_weights_from_a_file_repeated_or_with_random_ones(tmp_path, name):
    original, file = timm.create_model(name), str(tmp_path / "weights.safetensors")
    save_file(original.state_dict(), file)
    rgb, starts = first_convolution(original)[1].weight, {}
    for start in "repeat", "random":
        encoder = PyramidEncoder(Bts(name, weights=file, first_layer=start), {"I": 3, "F": 3})
        encoder.load_pretrained()
        starts[start] = first_convolution(encoder)[1].weight
    assert torch.equal(starts["repeat"], rgb.repeat(1, 2, 1, 1))
    assert torch.equal(starts["random"][:, :3], rgb)
    assert starts["random"][:, 3:].all() and not torch.equal(starts["random"], starts["repeat"])
    with pytest.raises(DepthcueError, match=r"There is no file .*typo"):
        PyramidEncoder(Bts(name, weights=str(tmp_path / "typo")), IMAGE).load_pretrained()


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit"])
def test_a_file_of_another_network_is_refused_by_its_keys(tmp_path, name):
    def load(file):
        kind, settings = (
            (PartlyFrozenVit, VitArchitecture) if "vit" in name else (PyramidEncoder, Bts)
        )
        kind(settings(name, weights=str(tmp_path / file)), IMAGE).load_pretrained()

    save_file(timm.create_model(name).state_dict(), tmp_path / "own.safetensors")
    save_file(timm.create_model("test_convnext").state_dict(), tmp_path / "other.safetensors")
    for file in "text.safetensors", "text.pth":
        (tmp_path / file).write_text("no weights at all")
    load("own.safetensors")
    for file in "other.safetensors", "text.safetensors", "text.pth":
        with pytest.raises(DepthcueError, match="its keys do not fit") as error:
            load(file)
        assert "connection" not in str(error.value)


def test_dpt_reads_dinov2_after_each_quarter_of_its_blocks():
    name = "vit_small_patch14_dinov2.lvd142m"
    encoder = Transformer(Dpt(name), IMAGE).eval()
    encoder.load_pretrained()
    original = timm.create_model(name, pretrained=True, dynamic_img_size=True).eval()
    inputs = torch.randn(1, 3, 42, 70)
    with torch.no_grad():
        expected = original.get_intermediate_layers(inputs, [2, 5, 8, 11], True, norm=True)
        for found, wanted in zip(encoder(inputs), expected, strict=True):
            assert torch.allclose(found, wanted, atol=1e-3)


@pytest.mark.parametrize("layout", [IMAGE, WITH_CUES, {"R": 32}])
def test_dpt_takes_any_size_and_all_that_may_learn_gets_a_gradient(layout):
    torch.manual_seed(0)
    settings = Dpt("test_vit", width=8, blocks=3, frozen_blocks=2)
    network = DepthNetwork(settings, layout, DepthRange(16, 80))
    for size in (1, 1), (37, 131):
        depth = network(torch.randn(1, sum(layout.values()), *size)).depth
        assert depth.shape == (1, 1, *size) and depth.min() > 0 and depth.isfinite().all()
    assert 16 / 3 < depth.median() < 16 * 3  # of the larger image; a single pixel is too noisy
    depth.sum().backward()
    assert all((each.grad is not None) == each.requires_grad for each in network.parameters())
    blocks = network.body.encoder.network.blocks
    assert [block.mlp.fc1.weight.requires_grad for block in blocks] == [False, False, True]


def test_our_vit_gives_the_tokens_of_timms():
    settings, image = Dino(tuned_blocks=None), torch.randn(1, 3, 42, 70)
    (ours := PartlyFrozenVit(settings, {"I": 3}).eval()).load_pretrained()
    theirs = timm.create_model(settings.encoder, pretrained=True, dynamic_img_size=True).eval()
    with torch.no_grad():
        found = ours(image)[-1] * theirs.norm.weight + theirs.norm.bias
        assert torch.allclose(found, theirs.forward_features(image), atol=0.01)


@pytest.mark.parametrize("bias", [False, True])
def test_a_convolution_of_tiny_maps_has_torchs_values_and_gradients(bias):
    torch.manual_seed(0)
    plain = torch.nn.Conv2d(5, 7, 3, padding=1, bias=bias)
    others = torch.nn.Conv2d(5, 5, 3, 2, 1), torch.nn.Conv2d(5, 5, 3, padding=1, groups=5)
    use_small_map_convs(torch.nn.Sequential(ours := copy.deepcopy(plain), *others))
    assert [type(each) is SmallMapConv for each in (ours, *others)] == [True, False, False]
    x = torch.randn(4, 5, 2, 3, requires_grad=True)

    def results(layer):
        y = layer(x)
        return y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])

    torch.testing.assert_close(results(ours), results(plain), atol=1e-4, rtol=1e-4)
