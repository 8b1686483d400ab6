"""Cues F and O against Mask R-CNN, and RFO end to end against the thesis's schedule.

Random weights take as long as trained ones. The settings were chosen on other frames than these.
"""

import json
import os
import subprocess
import sys
import time
from itertools import cycle

import numpy as np
import pytest
import torch
import transformers
from torchvision.ops import box_iou

from depthcue.core.images import read_rgb
from depthcue.cues import load_cue
from depthcue.cues.base import encode_cues
from depthcue.datasets import open_dataset
from depthcue.workflows.describe import describe_dataset

DETECTOR, SAM = "facebook/detr-resnet-50", "facebook/sam2.1-hiera-tiny"
ONE_PASS = "F and O, one thread (peer: one Mask R-CNN pass)"
HELD_OUT = {"streets": "kitti_object/training/image_2/*", "rooms": "nyu/densedepth/*/*_colors.png"}
SAME_OBJECT = 0.5  # the least IoU of two boxes
END_TO_END = "`cues extract --cues RFO`, {} frames, one thread (peer: the thesis's network passes)"


@pytest.mark.benchmark(timer=time.process_time)
def test_peer_one_pass(benchmark, one_thread, mask_rcnn):
    benchmark.group = ONE_PASS
    assert len(benchmark.pedantic(mask_rcnn, rounds=3, warmup_rounds=1)[0]["masks"]) == 10


@pytest.mark.benchmark(timer=time.process_time)
def test_familiar_size_and_overlap(benchmark, one_thread, kitti_frames):
    benchmark.group = ONE_PASS
    cues, frames = [load_cue("F"), load_cue("O")], cycle(kitti_frames[::2])

    def compute():
        rgb = next(frames)
        return [
            cue.to_map(s, rgb.shape[:2])
            for cue, s in zip(cues, encode_cues(cues, rgb), strict=True)
        ]

    benchmark.pedantic(compute, rounds=10, warmup_rounds=1)


@pytest.mark.benchmark(timer=time.process_time)
@pytest.mark.parametrize("scenes", HELD_OUT)
def test_agreement_with_untuned(benchmark, one_thread, sample_data, scenes):
    """An object is missed if no box of ours overlaps it by half."""
    benchmark.group = f"Masks of {scenes}, one thread"
    paths = sorted(sample_data.glob(HELD_OUT[scenes]))
    frames = [read_rgb(path) for path in paths[:: len(paths) // 12][:12]]
    segmenter, waiting, ours = load_cue("F").source.load(), iter(frames), []

    def segment():
        rgb = next(waiting)
        ((boxes, _),) = segmenter._detect([rgb], rgb.shape[:2])
        ours.append((boxes, segmenter._masks(rgb, boxes) if len(boxes) else []))

    benchmark.pedantic(segment, rounds=len(frames))
    overlaps, objects, added = [], 0, 0
    for (boxes, masks), (their_boxes, their_masks) in zip(ours, untuned(frames), strict=True):
        box_overlaps = box_iou(their_boxes, boxes)
        objects += len(their_boxes)
        added += int((box_overlaps < SAME_OBJECT).all(dim=0).sum())
        for row, theirs in zip(box_overlaps, their_masks, strict=True):
            if (row >= SAME_OBJECT).any():
                mask = masks[row.argmax()]
                overlaps.append((mask & theirs).sum() / (mask | theirs).sum())
    benchmark.extra_info |= {
        "objects of untuned DETR and SAM": objects,
        "missed": objects - len(overlaps),
        "added": added,
        "mean mask IoU of those found": f"{np.mean(overlaps):.3f}",
    }


@torch.inference_mode()
def untuned(frames):
    """Each frame's boxes and masks, by transformers' own steps."""
    detect = transformers.pipeline("object-detection", DETECTOR, device="cpu")
    sam, processor = (
        transformers.Sam2Model.from_pretrained(SAM),
        transformers.Sam2Processor.from_pretrained(SAM),
    )
    for rgb in frames:
        found = detect.model(**detect.image_processor(rgb, return_tensors="pt"))
        (seen,) = detect.image_processor.post_process_object_detection(found, 0.7, [rgb.shape[:2]])
        masks = []
        if len(seen["boxes"]):
            inputs = processor(rgb, input_boxes=[seen["boxes"].tolist()], return_tensors="pt")
            logits = sam(**inputs, multimask_output=False).pred_masks
            masks = processor.post_process_masks(logits, inputs["original_sizes"])[0][:, 0].numpy()
        yield seen["boxes"], masks


@pytest.fixture(params=[15, 60])
def images(request, kitti_pairs, sample_data):
    drive = sorted((sample_data / "kitti/raw_jpg").glob("*/*/image_02/data/*.jpg"))
    return {15: list(kitti_pairs), 60: drive}[request.param]


def test_peer_schedule(benchmark, one_thread, thesis_schedule, images):
    benchmark.group = END_TO_END.format(len(images))
    thesis_schedule(len(images))


def cpu_time_of_children():
    return os.times().children_user + os.times().children_system


@pytest.mark.benchmark(timer=cpu_time_of_children)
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
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    printed = benchmark.pedantic(subprocess.check_output, (command,), {"env": one_thread})
    assert json.loads(printed)["computed"] == len(open_dataset(location).frames()) == len(images)
    stored = sum(cue["megabytes"] for cue in describe_dataset(location)["cues"])
    benchmark.extra_info["KB a frame"] = round(stored * 1000 / len(images))
