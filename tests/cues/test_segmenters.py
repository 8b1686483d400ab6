import json
import shutil
import string
from contextlib import nullcontext

import numpy as np
import pytest
import timm
import torch
import transformers
from torchvision.models import detection

from depthcue.core.errors import DepthcueError
from depthcue.core.images import read_rgb, write_png
from depthcue.cues import configure_cues, int8, load_cue, segmenters
from depthcue.cues.base import CueInput, encode_cues
from depthcue.cues.segmentation import Segmentation, read_objects
from depthcue.cues.segmenters import detector_sam, fast, load_segmenter
from depthcue.datasets import open_dataset, read_instances
from depthcue.datasets.importers import import_kitti
from depthcue.evaluation.cue_scores import ordered_pairs

RGB = np.random.default_rng(0).integers(0, 256, (40, 96, 3), np.uint8)


def test_real_cars_are_found_and_ordered_as_the_lidar_orders_them(sample_data, tmp_path):
    import_kitti(sample_data / "kitti/raw/2011_09_30", tmp_path, sample_data / "kitti/annotated")
    frame = open_dataset(tmp_path).frames()[0]
    sizes, overlap = load_cue("F"), load_cue("O")
    stored = encode_cues([sizes, overlap], frame.rgb)[1]
    objects, ranks = read_objects(stored), stored["ranks"]
    pairs = ordered_pairs(objects, frame.depth)
    assert objects.names[0] == "car" and len(pairs) > 3
    assert np.mean([ranks[near] < ranks[far] for near, far in pairs]) >= 0.8
    # Height in pixels times distance over focal length is height in metres.
    top, _, bottom, _ = objects.boxes[0]
    metres = (
        (bottom - top) * np.median(frame.depth[(objects.labels == 1) & (frame.depth > 0)]) / 707
    )
    assert sizes.to_map(stored, frame.depth.shape)[objects.labels == 1][0, 0] == pytest.approx(
        metres, rel=0.3
    )


@pytest.mark.parametrize("size", [(64, 96), (256, 224)])
def test_the_short_way_through_sams_encoder_gives_the_same_maps(size):
    segmenter = load_segmenter("detr-sam", None, False, "cpu")
    pixels = torch.randn(1, 3, *size, generator=torch.Generator().manual_seed(0))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(detector_sam, "mixed_precision", lambda _: nullcontext())
        patch.setattr(fast, "mixed_precision", lambda _: nullcontext())
        short = fast.FastDetrWithSam._encode(segmenter, pixels)
        torch.testing.assert_close(short, segmenter._encode(pixels), atol=1e-3, rtol=1e-3)


@pytest.mark.skipif(not int8.has_int8(torch.device("cpu")), reason="this is no x86 CPU with AVX2")
@torch.inference_mode()
def test_8_bit_layers_follow_the_float_ones():
    torch.manual_seed(0)
    linear, rows = torch.nn.Linear(32, 16), torch.randn(2, 5, 32) / 4
    resnet = timm.create_model("resnet50", layers=[2, 1, 1, 1], zero_init_last=False).eval()
    pixels = torch.randn(1, 3, 40, 96)
    for ours, exact in (
        (int8.Int8Linear(linear)(rows), linear(rows)),
        (int8.Int8ResNet(resnet)(pixels)[0], resnet.forward_features(pixels)),
    ):
        assert (ours - exact).norm() < 0.15 * exact.norm()


def test_a_picture_of_nothing_has_no_objects():
    assert not load_cue("A")(np.zeros((1, 1, 3), np.uint8)).any()


def test_mask_rcnn_names_its_classes_by_their_ids_with_gaps(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    network = detection.maskrcnn_resnet50_fpn_v2()
    for layer in network.roi_heads.box_predictor.cls_score, network.roi_heads.mask_predictor[-1]:
        layer.weight.data.zero_()
        layer.bias.data[13] = 20  # the twelfth class, since id 12 is a gap
    for layer in network.rpn.head.bbox_pred, network.roi_heads.box_predictor.bbox_pred:
        layer.weight.data.zero_()  # or random ones would throw every box out of the picture
    file = (
        tmp_path
        / "hub/checkpoints"
        / detection.MaskRCNN_ResNet50_FPN_V2_Weights.COCO_V1.url.split("/")[-1]
    )
    file.parent.mkdir(parents=True)
    torch.save(network.state_dict(), file)
    segmenter = load_segmenter("mask-rcnn", None, False)
    segmenter._network.transform.min_size = (64,)  # for speed
    segmenter._network.rpn._post_nms_top_n["testing"] = 4
    (found,) = segmenter([CueInput(RGB)])
    assert set(found.names) == {"stop sign"}


def test_a_semantic_model_from_a_folder(semantic_model):
    (cue,) = configure_cues("S", {"S.segmenter": str(semantic_model), "S.ablation": "raw"})
    assert (cue.prepared()(RGB) == 2).all()


def tiny_swin():
    return transformers.SwinConfig(
        embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, out_indices=[1, 2, 3, 4]
    )


def test_a_panoptic_model_from_a_folder(tmp_path):
    small = dict.fromkeys(
        [
            "feature_size",
            "mask_feature_size",
            "hidden_dim",
            "encoder_feedforward_dim",
            "dim_feedforward",
        ],
        32,
    )
    config = transformers.Mask2FormerConfig(
        backbone_config=tiny_swin(),
        encoder_layers=1,
        decoder_layers=2,
        num_queries=1,
        id2label={0: "wall", 1: "chair"},
        **small,
    )
    network = transformers.Mask2FormerForUniversalSegmentation(config)
    network.class_predictor.bias.data[1] = 100
    network.save_pretrained(tmp_path)
    transformers.Mask2FormerImageProcessor(size={"height": 64, "width": 64}).save_pretrained(
        tmp_path
    )
    (found,) = load_segmenter(str(tmp_path), None, False)([CueInput(RGB)])
    assert found.names == ["chair"] and found.labels.shape == (40, 96)


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("{}/semantic_work/m2f-coco-instance", "instance"),
        ("{}/instance_work/m2f", None),
        ("Instance:{}/semantic_work/m2f-coco-instance", "instance"),
        ("semantic:{}/instance_work/m2f", "semantic"),
        ("instance:shi-labs/oneformer_ade20k_swin_large", "instance"),
    ],
)
def test_the_task_is_named_in_front_or_by_the_models_own_name(tmp_path, monkeypatch, name, task):
    for folder in "semantic_work/m2f-coco-instance", "instance_work/m2f":
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.setattr(segmenters, "_load_network", lambda model, _, __, task, ___: (model, task))
    name = name.format(tmp_path)
    for spelling in name, segmenters.pinned_segmenter(name):
        assert Segmentation(spelling).load() == (name.rpartition(":")[2], task)


def test_oneformer_is_told_its_task_as_its_own_processor_tells_it(tmp_path):
    widths = "hidden_dim", "conv_dim", "mask_dim", "encoder_feedforward_dim", "dim_feedforward"
    config = transformers.OneFormerConfig(
        backbone_config=tiny_swin(),
        encoder_layers=1,
        decoder_layers=2,
        num_queries=2,
        id2label={0: "wall", 1: "chair"},
        **dict.fromkeys(widths, 32),
    )
    network = transformers.OneFormerForUniversalSegmentation(config)
    decoder = network.model.transformer_module.decoder
    decoder.class_embed.bias.data[1] = 100
    *_, embedding = (m for m in decoder.mask_embed.modules() if isinstance(m, torch.nn.Linear))
    for layer in embedding, network.model.pixel_level_module.decoder.mask_projection:
        layer.weight.data.zero_(), layer.bias.data.fill_(1)  # so every mask covers the picture
    (tmp_path / "ade20k.json").write_text('{"1": {"name": "chair", "isthing": 1}}')
    letters = [letter + end for letter in string.ascii_lowercase for end in ("", "</w>")]
    tokens = ["!", *letters, "<|startoftext|>", "<|endoftext|>"]
    processor = transformers.OneFormerProcessor(
        transformers.OneFormerImageProcessor(
            size={"height": 64, "width": 64}, repo_path=str(tmp_path), class_info_file="ade20k.json"
        ),
        transformers.CLIPTokenizer({token: k for k, token in enumerate(tokens)}, []),
    )
    network.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)

    segmenter, told = load_segmenter(f"instance:{tmp_path}", None, False), []
    segmenter._pipeline.model.register_forward_pre_hook(
        lambda _, __, named: told.append(named["task_inputs"]), with_kwargs=True
    )
    (found,) = segmenter([CueInput(RGB)])
    assert set(found.names) == {"chair"} and found.labels.shape == (40, 96)
    assert told[0].tolist() == processor([RGB], ["instance"])["task_inputs"].tolist()


def test_a_model_that_cannot_segment_names_the_alternatives(tiny_backbone):
    with pytest.raises(DepthcueError, match=r"neither a detector(.|\n)*detr-sam"):
        load_segmenter(tiny_backbone, None, False)


def test_masks_are_scored_by_their_overlap_with_recorded_objects(depthcue, city, tmp_path):
    """Each frame gets two masks: three quarters of a building, and stripes that are no object."""
    dataset = shutil.copytree(city, tmp_path / "city")
    for frame in open_dataset(dataset).frames():
        instances, things = read_instances(frame)
        buildings = [instances == k for k, t in enumerate(things, 1) if t.kind == "Building"]
        building = max(buildings, key=np.count_nonzero)
        labels, pixels = np.zeros(instances.shape, np.uint8), np.flatnonzero(building)
        labels[:, ::4] = 2 * ~building[:, ::4]
        labels.flat[pixels[: len(pixels) * 3 // 4]] = 1
        write_png(tmp_path / f"masks/{frame.id}.png", labels)
    (tmp_path / "masks/labels.json").write_text('["background", "house", "car"]')
    depthcue("cues", "extract", dataset, "--cues=F", "--segmenter=masks:masks", "--workers=1")
    scores = json.loads(depthcue("cues", "score", dataset, "--json").out)["scores"]
    by_measure = {each["measure"]: each["value"] for each in scores}
    assert by_measure["masks that match a recorded object"] == 0.5
    assert by_measure["their IoU"] == pytest.approx(0.75, abs=0.01)


def test_recorded_masks_give_cues_that_are_called_oracle_everywhere(depthcue, city, tmp_path):
    dataset = shutil.copytree(city, tmp_path / "city")
    assert (
        "oracle"
        in depthcue("cues", "extract", dataset, "--cues", "FOL", "--segmenter", "recorded").err
    )
    scores = json.loads(depthcue("cues", "score", dataset, "--json").out)["scores"]
    by_measure = {each["measure"]: each["value"] for each in scores}

    assert (
        by_measure["median degrees off the way ahead"] < 2
        and by_measure["pairs in the right order"] > 0.6
    )
    assert "oracle" in scores[0]["cue"] and "oracle" in depthcue("dataset", "info", dataset).out
    depthcue("train", dataset, "--out", "run", "--inputs", "IF", "--steps", 1, "--recipe", "small")
    assert "ORACLE" in depthcue("evaluate", "run", dataset).out


def test_cues_show_draws_a_photo(depthcue, sample_data, tiny_backbone):
    photo = sample_data / "other/png16_mm/rgb.jpg"
    done = depthcue("cues", "show", photo, "--cues", "RLB", "--set", f"R.backbone={tiny_backbone}")
    assert done.code == 0, done.err
    assert read_rgb(type(photo)("cues.png")).shape == (2 * (384 + 24 + 8), 3 * 516, 3)
