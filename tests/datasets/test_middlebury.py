"""Middlebury's stereo scenes."""

import re

import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.core.images import write_png
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_middlebury

CALIBRATION = """cam0=[1000 0 2; 0 1000 1.5; 0 0 1]
cam1=[1000 0 32; 0 1000 1.5; 0 0 1]
doffs=30
baseline=200
width=6
height=4
"""
DEPTH = np.linspace(1, 5, 24).reshape(4, 6)


def write_scene(folder, name="disp0GT.pfm", calibration=CALIBRATION):
    """Disparity is how far a point moves between the two cameras' pictures."""
    folder.mkdir(parents=True)
    left = np.arange(6)
    right = 1000 * ((left - 2) * DEPTH / 1000 - 0.2) / DEPTH + 32
    disparity = (left - right).astype("<f4")
    disparity[0, 1] = np.inf
    (folder / name).write_bytes(b"Pf\n6 4\n-0.003922\n" + disparity[::-1].tobytes())
    write_png(folder / "im0.png", np.zeros((4, 6, 3), np.uint8))
    (folder / "calib.txt").write_bytes(calibration.encode())
    return folder


@pytest.mark.parametrize(
    "calibration", [CALIBRATION, "Title\r\n" + CALIBRATION.upper().replace("=", " = ")]
)
def test_depth_follows_from_two_cameras(tmp_path, calibration):
    import_middlebury(write_scene(tmp_path / "Desk", calibration=calibration), tmp_path / "set")
    (frame,) = open_dataset(tmp_path / "set").frames("test")
    expected = DEPTH.copy()
    expected[0, 1] = 0
    np.testing.assert_allclose(frame.depth, expected, rtol=1e-6)
    assert frame.sequence.info.intrinsics == Intrinsics(1000, 1000, 2, 1.5)


def test_every_scene_is_for_testing(tmp_path):
    for name in ("Desk-perfect", "Desk-imperfect", "My sofa"):
        write_scene(tmp_path / "all/training" / name, "disp0.pfm")
    imported = import_middlebury(tmp_path / "all", tmp_path / "set")
    assert imported.frames == 3
    assert imported.scenes == {"test": ["middlebury/Desk", "middlebury/My_sofa"]}
    write_scene(tmp_path / "all/copy/My sofa")
    with pytest.raises(DepthcueError, match="same scene at the same size"):
        import_middlebury(tmp_path / "all", tmp_path / "set")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("doffs=30\n", "", "`doffs=` with one number"),
        ("doffs=30", "doffs=30,5", "`doffs=` with one number"),
        ("baseline=200", "baseline=0", "not positive"),
        ("width=6", "width=24", "is 6x4, but its calib.txt is for 24x4"),
    ],
)
def test_a_wrong_calibration_is_named(tmp_path, old, new, message):
    scene = write_scene(tmp_path / "Desk", calibration=CALIBRATION.replace(old, new))
    with pytest.raises(DepthcueError, match=message):
        import_middlebury(scene, tmp_path / "set")


def test_real_scenes_agree_with_their_bytes(sample_data, tmp_path):
    source = sample_data / "rgbd/middlebury"
    import_middlebury(source, tmp_path)
    frames = open_dataset(tmp_path).frames("test")
    assert len(frames) == 3
    for frame in frames:
        folder = source / "trainingQ" / frame.id.split("/")[-1]
        numbers = dict(re.findall(r"(\w+)=\[? *([\d.]+)", (folder / "calib.txt").read_text()))
        focal, baseline, doffs = (float(numbers[key]) for key in ("cam0", "baseline", "doffs"))
        data = (folder / "disp0GT.pfm").read_bytes()[-4 * frame.depth.size :]
        disparity = np.frombuffer(data, "<f4").reshape(frame.depth.shape)[::-1]
        millimetres = baseline * focal / (disparity + doffs)
        np.testing.assert_allclose(frame.depth, millimetres / 1000, rtol=1e-5)
