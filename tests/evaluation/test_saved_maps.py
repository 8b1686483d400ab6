from pathlib import Path

import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset
from depthcue.evaluation import ScoringOptions, score
from depthcue.evaluation.protocols import PROTOCOLS
from depthcue.evaluation.saved_maps import fit_to_frame
from depthcue.workflows.scores import evaluate_datasets

NYU, KITTI = (480, 640), (375, 1242)


def placed(depth, size, protocol):
    return fit_to_frame(depth, size, PROTOCOLS[protocol], Path("map.npy"))


@pytest.mark.parametrize(
    ("protocol", "size", "crop"),
    [
        ("nyu", NYU, np.s_[45:471, 41:601]),
        ("kitti-eigen", KITTI, np.s_[153:371, 44:1197]),
        ("kitti-eigen", KITTI, np.s_[23:, 13:1229]),
        ("kitti-adabins", KITTI, np.s_[23:, 13:1229]),
        ("kitti-marigold", KITTI, np.s_[23 + 117 : 23 + 321, 13 + 43 : 13 + 1172]),
    ],
)
def test_the_truth_cut_to_a_crop_has_no_error(protocol, size, crop):
    truth = np.random.default_rng(0).uniform(1, 9, size).astype(np.float32)
    assert score([placed(truth[crop], size, protocol)], [truth], protocol)["abs_rel"] == 0


@pytest.mark.parametrize(
    ("protocol", "size", "shape"),
    [
        ("full", NYU, (426, 560)),  # it lacks pixels that count
        ("thesis-kitti", KITTI, (352, 1216)),
        ("nyu", NYU, (427, 565)),  # BTS's training crop, which begins two columns too late
        ("nyu", NYU, (213, 280)),  # crops at half their size
        ("kitti-eigen", KITTI, (176, 608)),
        ("nyu", NYU, (460, 620)),  # borders trimmed
        ("nyu", NYU, (456, 608)),
        ("nyu", NYU, (228, 304)),  # the middle of the halved frame, as Eigen's and Laina's inputs
        ("nyu", NYU, (479, 640)),
        ("nyu", NYU, (640, 480)),
        ("nyu", NYU, (384, 384)),
    ],
)
def test_what_may_be_another_part_of_the_frame_is_refused(protocol, size, shape):
    with pytest.raises(DepthcueError, match=f"map.npy is {shape[1]}x{shape[0]}"):
        placed(np.ones(shape, np.float32), size, protocol)


def test_a_crop_that_lacks_counted_pixels_is_sent_to_its_protocol():
    with pytest.raises(DepthcueError, match=r"pass --protocol nyu\.$"):
        placed(np.ones((426, 560), np.float32), NYU, "full")


@pytest.mark.parametrize(
    ("size", "shape"),
    [
        (NYU, (240, 320)),
        (NYU, (960, 1280)),
        (NYU, (518, 686)),  # Depth Anything's
        (KITTI, (187, 621)),
        ((376, 1241), (188, 620)),
        (KITTI, (192, 640)),  # monodepth2's
        (KITTI, (320, 1024)),
    ],
)
def test_a_networks_own_size_stands_for_the_whole_frame(size, shape):
    protocol = "nyu" if size == NYU else "kitti-eigen"
    assert placed(np.ones(shape, np.float32), size, protocol).shape == size


def test_real_truth_cut_to_eigens_crop(nyu_rooms, tmp_path):
    for frame in open_dataset(nyu_rooms).frames("half-test"):
        np.save(tmp_path / frame.id[-5:], frame.depth[45:471, 41:601])
    (result,) = evaluate_datasets([nyu_rooms], ScoringOptions("half-test"), predictions=tmp_path)
    assert result.metrics["abs_rel"] == 0 and result.standard_list is None
