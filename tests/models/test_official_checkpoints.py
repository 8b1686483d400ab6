"""Checkpoints in the form that the authors of BTS and AdaBins released.

The two networks are written out here a second time, as plain functions of the authors' tensors.
"""

import json
from math import pi
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
import torchvision
from torch.nn import functional as F

from depthcue.core.errors import DepthcueError
from depthcue.core.images import write_png
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti
from depthcue.models import load_model, open_model
from depthcue.models.official import load_checkpoint

RGB = np.random.default_rng(0).integers(0, 256, (352, 96, 3), np.uint8)
BTS_FOCAL = 715.0873
BTS_TAPS = {"relu0", "pool0", "transition1", "transition2", "norm5"}
BTS_TAPS |= {"relu", "layer1", "layer2", "layer3", "layer4"}


class Tensors(dict):
    """A state dict that gains each layer, with random weights, as it is used."""

    def module(self, name, module):
        def take_statistics(norm, inputs):  # as training would, or the signal would fade
            norm.running_mean[:] = inputs[0].mean((0, 2, 3))
            norm.running_var[:] = inputs[0].var((0, 2, 3)) + 0.01

        for layer in module.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.register_forward_pre_hook(take_statistics)
        self.update(module.state_dict(prefix=f"{name}."))
        return module.eval()

    def conv(self, name, x, outputs, side=3, **options):
        options = {"padding": side // 2, "bias": False} | options
        layer = torch.nn.Conv2d(x.shape[1], outputs, side, **options)
        torch.nn.init.kaiming_uniform_(layer.weight, a=0.5)  # so that the signal lasts
        return self.module(name, layer)(x)

    def norm(self, name, x, eps=1e-5):
        return self.module(name, torch.nn.BatchNorm2d(x.shape[1], eps))(x)


def normalised(rgb):
    image = torchvision.transforms.functional.to_tensor(rgb.copy())
    return torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(image)[
        None
    ]


@torch.no_grad()
def bts(weights, rgb, encoder, n, farthest):
    whole, x, skips = torchvision.models.get_model(encoder), normalised(rgb), []
    base = weights.module("encoder.base_model", getattr(whole, "features", whole))
    for name, layer in base.named_children():
        if name not in ("avgpool", "fc"):
            x = layer(x)
            skips += [x] * (name in BTS_TAPS)

    def up(level, x, outputs):
        x = F.interpolate(x, scale_factor=2)
        x = F.elu(weights.conv(f"decoder.upconv{level}.conv", x, outputs))
        return weights.norm(f"decoder.bn{level}", x, 1.1e-5) if level > 1 else x

    def join(name, maps, outputs):
        return F.elu(weights.conv(f"decoder.{name}.0", torch.cat(maps, 1), outputs))

    def reduce(k, x, outputs):
        name = f"decoder.reduc{k}x{k}.reduc"
        while outputs >= 8:
            x = F.elu(weights.conv(f"{name}.inter_{x.shape[1]}_{outputs}.0", x, outputs, 1))
            outputs //= 2
        last, outputs = ("final.0", 1) if k == 1 else ("plane_params", 3)
        return weights.conv(f"{name}.{last}", x, outputs, 1).sigmoid()

    def guide(k, x, outputs):
        a, b, distance = F.interpolate(reduce(k, x, outputs), scale_factor=k).split(1, 1)
        v, u = ((torch.arange(side) % k - (k - 1) / 2) / k for side in a.shape[2:])
        theta, phi = a * pi / 3, b * 2 * pi
        return distance / (theta.sin() * (u * phi.cos() + v[:, None] * phi.sin()) + theta.cos())

    x = join("conv5", [up(5, x.relu(), n), skips[3]], n)
    joined, wider = [up(4, x, n // 2), skips[2]], []
    y = weights.norm("decoder.bn4_2", join("conv4", joined, n // 2), 1.1e-5)
    for rate in 3, 6, 12, 18, 24:
        name = f"decoder.daspp_{rate}.atrous_conv"
        x = weights.norm(f"{name}.first_bn", torch.cat(joined + wider, 1), 1.1e-5) if wider else y
        x = weights.conv(f"{name}.aconv_sequence.1", x.relu(), n // 2, 1)
        x = weights.norm(f"{name}.aconv_sequence.2", x).relu()
        wider += [weights.conv(f"{name}.aconv_sequence.4", x, n // 4, padding=rate, dilation=rate)]
    x = join("daspp_conv", [y, *wider], n // 4)
    p8 = guide(8, x, n // 4)
    x = join("conv3", [up(3, x, n // 4), skips[1], p8[..., ::4, ::4]], n // 4)
    p4 = guide(4, x, n // 8)
    x = join("conv2", [up(2, x, n // 8), skips[0], p4[..., ::2, ::2]], n // 8)
    p2, x = guide(2, x, n // 16), up(1, x, n // 16)
    x = join("conv1", [x, reduce(1, x, n // 32), p2, p4, p8], n // 16)
    return farthest * weights.conv("decoder.get_depth.0", x, 1).sigmoid()[0, 0].numpy()


@torch.no_grad()
def adabins(weights, rgb, encoder, width, n, bins, farthest):
    def resized(x, size):
        return F.interpolate(x, size, mode="bilinear", align_corners=True)

    def conv(name, x, outputs, side=3, **options):
        return weights.conv(name, x, outputs, side, bias=True, **options)

    base = weights.module("encoder.original_model", timm.create_model(encoder, num_classes=0))
    stages = [base.bn1(base.conv_stem(normalised(rgb)))]
    for stage in base.blocks:
        stages.append(stage(stages[-1]))
    x = conv("decoder.conv2", base.conv_head(stages[-1]), width, 1, padding=1)
    for k, skip in enumerate((stages[k] for k in (5, 3, 2, 1)), start=1):
        x = torch.cat([resized(x, skip.shape[2:]), skip], 1)
        for layer in 0, 3:
            x = conv(f"decoder.up{k}._net.{layer}", x, width >> k)
            x = F.leaky_relu(weights.norm(f"decoder.up{k}._net.{layer + 1}", x))
    x, name = conv("decoder.conv3", x, n), "adaptive_bins_layer.patch_transformer"
    tokens = conv(f"{name}.embedding_convPxP", x, n, 16, stride=16, padding=0)[0].flatten(1).T
    tokens += weights.setdefault(f"{name}.positional_encodings", torch.rand(500, n))[: len(tokens)]
    for k in range(4):
        layer = torch.nn.TransformerEncoderLayer(n, 4, 8 * n)
        tokens = weights.module(f"{name}.transformer_encoder.layers.{k}", layer)(tokens)
    y = tokens[0]
    for k, outputs in (0, 2 * n), (2, 2 * n), (4, bins):
        layer = torch.nn.Linear(len(y), outputs)
        y = weights.module(f"adaptive_bins_layer.regressor.{k}", layer)(F.leaky_relu(y) if k else y)
    widths = (farthest - 0.001) * F.normalize(y.relu() + 0.1, 1, 0)
    centres = 0.001 + widths.cumsum(0) - widths / 2
    maps = torch.einsum(
        "bchw,qc->bqhw", conv("adaptive_bins_layer.conv3x3", x, n), tokens[1 : n + 1]
    )
    depth = (conv("conv_out.0", maps, bins, 1).softmax(1) * centres[:, None, None]).sum(1, True)
    return resized(depth, rgb.shape[:2])[0, 0].numpy()


def saved(weights, path, is_old=False, **others):
    """`is_old` takes the format that PyTorch had before 1.6, when BTS was released."""
    Path(path).parent.mkdir(exist_ok=True)
    tensors = {f"module.{key}": each for key, each in weights.items()}
    contents = {"model": tensors, "optimizer": {"state": {}}, **others}
    torch.save(contents, path, _use_new_zipfile_serialization=not is_old)
    return path


@pytest.fixture(scope="module")
def small_bts():
    torch.manual_seed(0)
    weights = Tensors()
    return weights, bts(weights, RGB, "densenet121", 128, 80)


def test_bts_gives_the_authors_metres_for_kittis_lenses(small_bts, tmp_path):
    weights, expected = small_bts
    folder, steps = tmp_path / "bts_eigen_v2_pytorch_densenet121", np.arange(9, dtype=np.int32)
    saved(weights, folder / "model", is_old=True, best_eval_steps=steps)
    model = open_model(folder)
    assert expected.std() > 1
    assert np.allclose(model.predict(RGB), expected, rtol=1e-3)
    assert np.allclose(model.predict(RGB, 707), expected * 707 / BTS_FOCAL, rtol=1e-3)


def test_bts_for_nyu_with_a_resnext_ignores_the_lens(tmp_path):
    torch.manual_seed(0)
    weights, rgb = Tensors(), RGB.reshape(-1, 64, 3)[:480]
    expected = bts(weights, rgb, "resnext50_32x4d", 128, 10)
    found = open_model(saved(weights, tmp_path / "bts_nyu_v2/model-9-best_d1_0.88")).predict(
        rgb, 99
    )
    assert expected.std() > 0.1 and np.allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("has_older_names", [False, True])
def test_adabins_gives_the_authors_metres(tmp_path, has_older_names):
    torch.manual_seed(0)
    weights = Tensors()
    expected = adabins(weights, RGB, "tf_efficientnet_b0", 64, 16, 12, 80)
    if has_older_names:
        for old, new in ("embedding_conv.", "conv3x3."), ("embedding_encoder", "embedding_convPxP"):
            weights = {key.replace(new, old): each for key, each in weights.items()}
    found = open_model(saved(weights, tmp_path / "AdaBins_kitti.pt")).predict(RGB, 500)
    assert expected.std() > 1 and np.allclose(found, expected, rtol=1e-3)


def test_the_commands_take_a_checkpoint(depthcue, small_bts, kitti_tree, monkeypatch):
    weights, expected = small_bts
    file = saved(weights, "bts_kitti.pth")
    write_png(Path("photo.png"), RGB)
    assert depthcue("predict", file, "photo.png", "--out=out", "--npy").code == 0
    assert np.allclose(np.load("out/photo.depth.npy"), expected, rtol=1e-3)

    import_kitti(kitti_tree(Path("raw"), {1: 1, 2: 1}), "k.zarr")
    done = depthcue("evaluate", file, "k.zarr", "--json", "--protocol=kitti-bts")
    assert json.loads(done.out)["frames_scored"] == len(open_dataset("k.zarr").frames("test"))

    still = ["steps=1", "batch_size=1", "learning_rate=1e-12", "frozen_norms=all", "crop_width=64"]
    build = Mock(wraps=load_checkpoint)
    monkeypatch.setattr("depthcue.models.saving.load_checkpoint", build)
    done = depthcue("train", "k.zarr", "--from", file, "--out=run", *(f"--set={s}" for s in still))
    assert done.code == 0, done.err
    assert build.call_count == 1
    assert np.allclose(load_model("run").predict(RGB, BTS_FOCAL), expected, rtol=1e-3)


def test_what_is_wrong_with_a_file_is_named(small_bts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights, head = small_bts[0], "decoder.get_depth.0.weight"
    Path("cut_nyu").write_bytes(Path(saved(weights, "best.pt")).read_bytes()[:5000])
    for file, problem in [
        ("best.pt", "Put either kitti or nyu"),
        ("cut_nyu", "truncated"),
        (saved({"fc.weight": torch.ones(1)}, "other_nyu"), "not a checkpoint of AdaBins or of BTS"),
        (saved({k: v for k, v in weights.items() if k != head}, "less_nyu"), f"lacks {head}"),
    ]:
        with pytest.raises(DepthcueError) as error:
            open_model(file)
        assert problem in f"{error.value.problem} {error.value.fix}"
