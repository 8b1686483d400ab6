"""Cue R on two threads, against the thesis's two passes of ViT-B/8 at 320x320."""

from itertools import cycle

import cv2
import numpy as np
import pytest
import timm
import torch

from depthcue.core.progress import silent
from depthcue.cues.relative_size import RelativeSize
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti

pytestmark = pytest.mark.benchmark(group="R, two threads")

THESIS_BYTES = 3_300_000


@pytest.fixture(autouse=True)
def two_threads():
    torch.set_num_threads(2)


def test_peer(benchmark):
    # Random weights take as long as the trained ones.
    network = timm.create_model("vit_base_patch8_224", img_size=320).eval()
    image = torch.rand(1, 3, 320, 320)

    @torch.inference_mode()
    def both_ways():
        return network.forward_features(image), network.forward_features(image.flip(3))

    benchmark.pedantic(both_ways, rounds=3, warmup_rounds=1)


def test_depthcue(benchmark, kitti_frames, sample_data, tmp_path):
    import_kitti(sample_data / "kitti/raw", tmp_path, sample_data / "kitti/annotated")
    train, test = (open_dataset(tmp_path).frames(split) for split in ("train", "test"))
    cue, frames = RelativeSize().fitted_on(train, silent), cycle(kitti_frames)
    for rgb in kitti_frames:  # this uses up the features that the fit kept
        cue.encode(rgb)
    stored = benchmark.pedantic(lambda: cue.encode(next(frames)), rounds=len(kitti_frames))

    rows, columns, _ = stored["features"].shape
    probe, mean_map = log_depth_errors(cue, train, test)
    benchmark.extra_info.update(
        {
            "patches": rows * columns,
            "smaller by": f"{THESIS_BYTES / stored['features'].nbytes:.0f}x",
            "log depth error on another drive": f"{probe:.3f} (mean depth map {mean_map:.3f})",
        }
    )


def log_depth_errors(cue, train, test):
    """Mean absolute error on `test` of a linear fit to the cue, and of the mean depth map."""

    def measured(frames):
        pairs = [(cue(f.rgb)[f.depth > 0], np.log(f.depth[f.depth > 0])) for f in frames]
        features, logs = map(np.concatenate, zip(*pairs, strict=True))
        return np.c_[features, np.ones(len(logs))], logs

    features, logs = measured(train)
    weights = np.linalg.solve(features.T @ features, features.T @ logs)
    maps = np.ma.log(np.ma.masked_equal([frame.depth for frame in train], 0))
    # Blurred, so that it has a value between the lidar's lines too.
    total, count = (
        cv2.blur(each.astype("f"), (9, 9)) for each in (maps.sum(0).filled(0), maps.count(0))
    )
    mean_map = np.where(count > 1e-3, total / count.clip(1e-3), logs.mean())

    features, logs = measured(test)
    guess = np.concatenate([cv2.resize(mean_map, f.depth.shape[::-1])[f.depth > 0] for f in test])
    return np.abs(features @ weights - logs).mean(), np.abs(guess - logs).mean()
