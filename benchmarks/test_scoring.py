"""Scoring Eigen's 652 frames, against the numpy loop that papers' repositories use."""

import tracemalloc
from itertools import cycle, islice

import cv2
import numpy as np
import pytest

from depthcue.evaluation import score

pytestmark = [
    pytest.mark.benchmark(
        group="scoring 652 KITTI frames, one thread (peer: the usual numpy loop)"
    ),
    pytest.mark.usefixtures("one_thread"),
]


@pytest.fixture(scope="module")
def maps(kitti_pairs):
    truths = [
        cv2.imread(path, cv2.IMREAD_UNCHANGED) / np.float32(256) for path in kitti_pairs.values()
    ]
    noise = np.random.default_rng(0).lognormal(0, 0.2, (375, 1242)).astype(np.float32)
    predictions = [np.where(t > 0, t, 30) * noise[: len(t), : t.shape[1]] for t in truths]
    return list(islice(cycle(predictions), 652)), list(islice(cycle(truths), 652))


def usual_loop(predictions, truths, kind=np.float32):
    rows = []
    for prediction, truth in zip(predictions, truths, strict=True):
        height, width = truth.shape
        mask = np.zeros(truth.shape, bool)
        mask[
            int(0.40810811 * height) : int(0.99189189 * height),
            int(0.03594771 * width) : int(0.96405229 * width),
        ] = True
        mask &= (truth > 1e-3) & (truth < 80)
        p, t = (
            prediction.clip(1e-3, 80)[mask].astype(kind, copy=False),
            truth[mask].astype(kind, copy=False),
        )
        ratio, error = np.maximum(p / t, t / p), np.log(p) - np.log(t)
        rows.append(
            [
                np.mean(np.abs(p - t) / t),
                np.mean((p - t) ** 2 / t),
                np.sqrt(np.mean((p - t) ** 2)),
                np.sqrt(np.mean(error**2)),
                np.mean(np.abs(np.log10(p) - np.log10(t))),
                100 * np.sqrt(np.mean(error**2) - np.mean(error) ** 2),
                *((ratio < 1.25**power).mean() for power in (0.5, 1, 2, 3)),
            ]
        )
    return np.mean(rows, axis=0, dtype=float)


def test_peer(benchmark, maps):
    benchmark.pedantic(usual_loop, maps, rounds=3)


def test_score(benchmark, maps):
    found = benchmark.pedantic(score, (*maps, "kitti-eigen"), rounds=3, warmup_rounds=1)
    difference = np.abs(list(found.values()) - usual_loop(*maps, np.float64)).max()
    tracemalloc.start()
    score(*maps, "kitti-eigen")
    benchmark.extra_info["largest difference"] = f"{difference:.0e}"
    benchmark.extra_info["peak MB"] = round(tracemalloc.get_traced_memory()[1] / 1e6, 1)
    tracemalloc.stop()
    assert difference < 1e-6
