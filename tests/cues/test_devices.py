"""The cues' networks on CUDA. A fake GPU has shapes, types and devices, but no values."""

import os
import shutil

import numpy as np
import pytest
import torch
import transformers
from torch._subclasses import fake_tensor as fake

from depthcue.core.images import write_png
from depthcue.core.progress import silent
from depthcue.cues import backbone, configure_cues
from depthcue.cues.base import CueInput
from depthcue.cues.catalogue import describe_cue
from depthcue.cues.relative_size import RelativeSize
from depthcue.cues.segmenters import load_segmenter
from depthcue.cues.segmenters.detector_sam import DetectorWithSam
from depthcue.cues.segmenters.fast import FastDetrWithSam
from depthcue.datasets import open_dataset

RGB = np.random.default_rng(0).integers(0, 256, (40, 96, 3), np.uint8)
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["plain", "stego"])
def fitted(request, _streets, tiny_backbone, tmp_path):
    """With a folder of its own, since a network stays loaded on its device."""
    random, head = np.random.default_rng(0), {}
    if request.param == "stego":
        for layer in "linear", "hidden", "output":
            head[f"{layer}_weight"] = random.normal(0, 0.1, (48, 48)).astype(np.float32)
            head[f"{layer}_bias"] = np.zeros(48, np.float32)
    folder = shutil.copytree(tiny_backbone, tmp_path / "vit")
    cue = RelativeSize(str(folder), mirror=bool(head), device="cpu")
    return cue.fitted_on(open_dataset(_streets).frames("test"), silent, head)


@pytest.fixture
def detector_and_sam(tmp_path):
    torch.manual_seed(0)
    resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4)
    small = {"d_model": 32, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "num_queries": 2}
    config = transformers.DetrConfig(
        backbone_config=resnet, encoder_layers=1, decoder_layers=1, id2label={0: "car"}, **small
    )
    detector = transformers.DetrForObjectDetection(config)
    detector.class_labels_classifier.bias.data[0] = 100
    detector.save_pretrained(tmp_path / "detr")
    transformers.DetrImageProcessor().save_pretrained(tmp_path / "detr")
    widths = [8, 16, 32, 64]
    hiera = {"hidden_size": 8, "embed_dim_per_stage": widths, "blocks_per_stage": [1] * 4}
    vision = {
        "backbone_config": transformers.Sam2HieraDetConfig(**hiera),
        "backbone_channel_list": widths[::-1],
    }
    config = transformers.Sam2Config(vision_config=vision, mask_decoder_config={"mlp_dim": 8})
    transformers.Sam2Model(config).save_pretrained(tmp_path / "sam")
    return f"{tmp_path}/detr+{tmp_path}/sam"


def test_the_device_reaches_every_stage_and_is_no_part_of_the_cue(street_masks):
    cue = configure_cues("O", {"segmenter": street_masks})[0].prepared()
    moved = cue.on("cuda:1")
    assert [each.device for each in (moved.source, *moved.stages)] == ["cuda:1"] * 3
    assert moved == cue and describe_cue(moved) == describe_cue(cue) and cue.device is None


@pytest.mark.parametrize("command", ["extract", "show"])
def test_the_option_beats_the_default_and_sets_nothing(
    depthcue, streets, tiny_backbone, semantic_model, monkeypatch, command
):
    monkeypatch.setenv("DEPTHCUE_DEVICE", "cuda:99")
    write_png(streets.parent / "photo.png", RGB)
    what = [streets, "--workers", 1] if command == "extract" else ["photo.png"]
    networks = "--set", f"R.backbone={tiny_backbone}", "--segmenter", semantic_model
    arguments = "cues", command, *what, "--cues", "RA", *networks
    assert "no device 'cuda:99'" in depthcue(*arguments).err
    done = depthcue(*arguments, "--device", "cpu")
    assert done.code == 0, done.err
    assert os.environ["DEPTHCUE_DEVICE"] == "cuda:99"


def test_r_on_a_fake_gpu(fake_gpu, fitted):
    cue = fitted.on("cuda:1")
    with fake_gpu():
        stored = cue.encode_many([CueInput(RGB)] * 3)
        layer = next(m for m in cue.load_backbone().network.modules() if type(m) is torch.nn.Linear)
    assert (str(layer.weight.device), layer.weight.dtype) == ("cuda:1", torch.float16)
    assert [each["features"].shape for each in stored] == [fitted.encode(RGB)["features"].shape] * 3


def test_the_fake_gpu_notices_a_tensor_left_on_the_cpu(fake_gpu, fitted, monkeypatch):
    monkeypatch.setattr(backbone.Backbone, "tensor", lambda _, array: torch.tensor(array))
    with fake_gpu(), pytest.raises(RuntimeError, match="same device"):
        fitted.on("cuda").encode(RGB)


@pytest.mark.parametrize("kind", [DetectorWithSam, FastDetrWithSam])
def test_the_detector_and_sam_on_a_fake_gpu(fake_gpu, detector_and_sam, kind):
    with fake_gpu():
        segmenter = kind(transformers, *detector_and_sam.split("+"), 0.7, torch.device("cuda:1"))
        outputs = []
        segmenter._detector.register_forward_hook(lambda *call: outputs.append(call[-1].logits))
        with pytest.raises(fake.DynamicOutputShapeException):  # choosing boxes needs values
            list(segmenter([CueInput(RGB)] * 3))
        masks = segmenter._masks(RGB, torch.zeros(2, 4, device="cuda:1"))
    (logits,) = outputs
    assert (len(logits), str(logits.device), logits.dtype) == (3, "cuda:1", torch.float16)
    assert masks.shape == (2, 40, 96)


@needs_gpu
def test_r_is_the_same_on_a_gpu(fitted):
    assert np.abs(fitted.on("cuda")(RGB) - fitted(RGB)).mean() < 0.05  # of a standard deviation


@needs_gpu
def test_masks_are_the_same_on_a_gpu(detector_and_sam, semantic_model):
    for name in detector_and_sam, str(semantic_model):
        (cpu,), (gpu,) = (
            load_segmenter(name, None, False, d)([CueInput(RGB)]) for d in ("cpu", "cuda")
        )
        assert set(gpu.names) == set(cpu.names)
        assert np.mean((gpu.labels > 0) == (cpu.labels > 0)) > 0.9
