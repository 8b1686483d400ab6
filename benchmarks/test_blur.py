"""Cue B against PyPI's blur-detector, called as the thesis called it."""

from functools import cache
from itertools import cycle

import blur_detector
import cv2
import numpy as np
import pytest

from depthcue.cues.blur import Blur

pytestmark = [
    pytest.mark.benchmark(group="cue B, one thread"),
    pytest.mark.usefixtures("one_thread"),
    pytest.mark.filterwarnings("ignore:::blur_detector", "ignore:Possible precision loss"),
]


@pytest.fixture(scope="module")
def peer_map(kitti_frames):
    """The peer's map of a frame, by index. It is kept, so that the timed run serves as truth."""

    @cache
    def detect(index):
        return blur_detector.detectBlur(
            cv2.cvtColor(kitti_frames[index], cv2.COLOR_RGB2GRAY),
            downsampling_factor=4,
            num_scales=4,
            scale_start=2,
            num_iterations_RF_filter=3,
            show_progress=False,
        )

    return detect


def test_blur_peer(benchmark, kitti_frames, peer_map):
    peer_map.cache_clear()
    indices = iter(range(len(kitti_frames)))
    benchmark.pedantic(lambda: peer_map(next(indices)), rounds=len(kitti_frames))


def test_blur(benchmark, kitti_frames, peer_map):
    frames = cycle(kitti_frames)
    benchmark.pedantic(lambda: Blur()(next(frames)), rounds=3 * len(kitti_frames), warmup_rounds=1)
    correlations = [
        np.corrcoef(Blur()(rgb).ravel(), peer_map(index).ravel())[0, 1]
        for index, rgb in enumerate(kitti_frames)
    ]
    label = f"lowest correlation with the peer on {len(correlations)} frames"
    benchmark.extra_info[label] = f"{min(correlations):.4f}"
    assert min(correlations) >= 0.99
