from math import log, log10, sqrt

import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.evaluation import score


def test_each_metric_on_values_worked_out_by_hand():
    truth = np.array([[10, 10, 20, 4, 0, np.inf]])
    prediction = np.array([[10, 12, 14, 8, 99, 99.0]])
    logs = [0, log(1.2), log(0.7), log(2)]
    mean_square = sum(e * e for e in logs) / 4
    assert score([prediction], [truth]) == pytest.approx(
        {
            "abs_rel": (0.2 + 0.3 + 1) / 4,
            "sq_rel": (4 / 10 + 36 / 20 + 16 / 4) / 4,
            "rmse": sqrt((4 + 36 + 16) / 4),
            "rmse_log": sqrt(mean_square),
            "log10": (log10(1.2) - log10(0.7) + log10(2)) / 4,
            "silog": 100 * sqrt(mean_square - (sum(logs) / 4) ** 2),
            "delta_half": 0.25,
            "delta1": 0.5,
            "delta2": 0.75,
            "delta3": 0.75,
        }
    )


def test_pooling_weighs_pixels_and_the_default_weighs_images():
    truths = [np.array([[10.0, 10, 10]]), np.array([[10.0, 0, 0]]), np.zeros((1, 3))]
    predictions = [np.full((1, 3), 10.0), np.full((1, 3), 14.0), np.ones((1, 3))]
    assert score(predictions, truths)["rmse"] == pytest.approx((0 + 4) / 2)
    assert score(predictions, truths, pooled=True)["rmse"] == pytest.approx(sqrt(16 / 4))


@pytest.mark.parametrize(
    ("protocol", "size", "rows", "columns"),
    [
        ("kitti-eigen", (375, 1242), (153, 371), (44, 1197)),
        ("kitti-bts", (375, 1242), (153, 371), (44, 1197)),
        ("kitti-bts", (370, 1224), (151, 366), (43, 1180)),
        ("kitti-adabins", (375, 1242), (23 + 143, 23 + 349), (13 + 43, 13 + 1172)),
        ("kitti-marigold", (375, 1242), (23 + 117, 23 + 321), (13 + 43, 13 + 1172)),
        ("kitti-cropped", (352, 1216), (0, 352), (0, 1216)),
        ("nyu", (480, 640), (45, 471), (41, 601)),
    ],
)
def test_a_protocol_counts_exactly_its_published_window(protocol, size, rows, columns):
    truth, prediction = np.full(size, 4.0), np.full(size, np.nan)
    window = prediction[slice(*rows), slice(*columns)]
    window[:] = 8
    window[1:-1, 1:-1] = 4
    border = 1 - window[1:-1, 1:-1].size / window.size
    assert score([prediction], [truth], protocol)["abs_rel"] == pytest.approx(border)


def test_the_thesis_scores_the_centre_square_of_a_capture_with_its_sky():
    truth = np.full((480, 853), 1.0, np.float32)
    truth[:240, 186:666], truth[240:, 186:666] = np.inf, 64
    scores = score([np.full_like(truth, 128)], [truth], "thesis-capture")
    assert scores["abs_rel"] == pytest.approx((0.5 + 1) / 2)


def test_kitti_eigen_caps_truth_and_prediction_at_80_metres():
    truth = np.full((375, 1242), 80.0)
    truth[200, 200] = 40
    assert score([np.full_like(truth, np.inf)], [truth], "kitti-eigen")["abs_rel"] == 1


def test_a_pure_scale_error_has_no_silog():
    truth = np.random.default_rng(0).uniform(1, 50, (30, 30))
    assert score([truth * 1.7], [truth])["silog"] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("predictions", "truth", "problem"),
    [
        ([np.full((2, 2), np.nan)], np.ones((2, 2)), "NaN"),
        ([np.ones((2, 1))], np.ones((2, 2)), "shape"),
        ([np.ones((2, 2))], np.zeros((2, 2)), "No frame has true depth"),
    ],
)
def test_nonsense_is_never_a_score(predictions, truth, problem):
    with pytest.raises(DepthcueError, match=problem):
        score(predictions, [truth])
