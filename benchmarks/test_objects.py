"""Cues F and O against Mask R-CNN, and RFO end to end against the thesis's schedule.

Random weights take as long as trained ones. The settings were chosen on other frames than these.
"""

import json
import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest
import torch
import transformers
from torchvision.ops import box_iou

from depthcue.cues import load_cue
from depthcue.cues.base import encode_cues
from depthcue.datasets import open_dataset
from depthcue.workflows.describe import describe_dataset

DETECTOR, SAM = "facebook/detr-resnet-50", "facebook/sam2.1-hiera-tiny"
ONE_PASS = "F and O, two threads (peer: one Mask R-CNN pass)"
END_TO_END = "`cues extract --cues RFO`, {} frames (peer: the thesis's network passes)"


def test_peer_one_pass(benchmark, mask_rcnn):
    benchmark.group = ONE_PASS
    assert len(benchmark.pedantic(mask_rcnn, rounds=3, warmup_rounds=1)[0]["masks"]) == 10


def test_familiar_size_and_overlap(benchmark, kitti_frames):
    benchmark.group = ONE_PASS
    cues, frames = [load_cue("F"), load_cue("O")], cycle(kitti_frames[::2])

    def compute():
        rgb = next(frames)
        return [
            cue.to_map(s, rgb.shape[:2])
            for cue, s in zip(cues, encode_cues(cues, rgb), strict=True)
        ]

    benchmark.pedantic(compute, rounds=10, warmup_rounds=1)
    overlaps = list(overlaps_with_untuned(cues[0].source.load(), kitti_frames[::3]))
    benchmark.extra_info[f"mean IoU with untuned DETR and SAM, {len(overlaps)} masks"] = (
        f"{np.mean(overlaps):.3f}"
    )


@torch.inference_mode()
def overlaps_with_untuned(segmenter, frames):
    """For each mask of transformers' own pipeline."""
    detect = transformers.pipeline("object-detection", DETECTOR, device="cpu")
    sam, processor = (
        transformers.Sam2Model.from_pretrained(SAM),
        transformers.Sam2Processor.from_pretrained(SAM),
    )
    for rgb in frames:
        found = detect.model(**detect.image_processor(rgb, return_tensors="pt"))
        (seen,) = detect.image_processor.post_process_object_detection(found, 0.7, [rgb.shape[:2]])
        inputs = processor(rgb, input_boxes=[seen["boxes"].tolist()], return_tensors="pt")
        logits = sam(**inputs, multimask_output=False).pred_masks
        untuned = processor.post_process_masks(logits, inputs["original_sizes"])[0][:, 0].numpy()
        ((boxes, _),) = segmenter._detect([rgb], rgb.shape[:2])
        ours = segmenter._masks(rgb, boxes)[box_iou(seen["boxes"], boxes).argmax(dim=1)]
        yield from (ours & untuned).sum((1, 2)) / (ours | untuned).sum((1, 2))


@pytest.fixture(params=[15, 60])
def images(request, kitti_pairs, sample_data):
    drive = sorted((sample_data / "kitti/raw_jpg").glob("*/*/image_02/data/*.jpg"))
    return {15: list(kitti_pairs), 60: drive}[request.param]


def test_peer_schedule(benchmark, thesis_schedule, images):
    benchmark.group = END_TO_END.format(len(images))
    thesis_schedule(len(images))


def test_rfo_end_to_end(benchmark, import_frames, images):
    """The whole command: its start, loading the networks, fitting R, reading and writing."""
    benchmark.group = END_TO_END.format(len(images))
    location = import_frames(images)
    command = [
        sys.executable,
        "-I",
        "-m",
        "depthcue.cli",
        "cues",
        "extract",
        location,
        "--cues",
        "RFO",
        "--json",
    ]
    printed = benchmark.pedantic(subprocess.check_output, (command,))
    assert json.loads(printed)["computed"] == len(open_dataset(location).frames()) == len(images)
    stored = sum(cue["megabytes"] for cue in describe_dataset(location)["cues"])
    benchmark.extra_info["KB a frame"] = round(stored * 1000 / len(images))
