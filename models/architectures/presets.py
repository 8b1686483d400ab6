"""Shared parts of the models' recipes. A preset maps the names that `--set` takes to values."""

from typing import Any

type Preset = dict[str, Any]

RESNET = "resnet18.a1_in1k"
SMALL: Preset = {
    "batch_size": 4,
    "learning_rate": 2e-3,
    "steps": 400,
    "schedule": "cosine",
    "encoder_rate": 0.25,
    "clip": 35,
    "height": 64,
    "mirror": True,
}


def published(paper: Preset) -> dict[str, Preset]:
    """Return KITTI and NYU presets from a paper's settings, with the augmentation of BTS."""
    kitti = {"window": "kb", "crop_height": 352, "crop_width": 704, "brightness": 0.1}
    nyu = {"window": "nyu", "crop_height": 416, "crop_width": 544, "brightness": 0.25}
    shared = {"rotation": 1, **paper, "mirror": True, "keep": "last"}
    return {"kitti": shared | kitti, "nyu": shared | nyu | {"rotation": 2.5}}
