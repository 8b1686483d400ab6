"""KITTI's object benchmark."""

import cv2
import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.core.images import write_png
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import ImportOptions, import_kitti

# The lidar looks along X with Z up, 0.5 m behind the camera. Rectification is a quarter turn.
CALIBRATION = """P0: 1 0 0 0 0 1 0 0 0 0 1 0
P2: {focal} 0 30 20 0 {focal} 20 0 0 0 1 0
R0_rect: 0 -1 0 1 0 0 0 0 1
Tr_velo_to_cam: 0 0 -1 0 0 1 0 0 1 0 0 -0.5
"""


@pytest.fixture
def root(tmp_path):
    for part in ("training", "testing"):
        folder = tmp_path / "object" / part
        for name in ("image_2", "calib", "velodyne"):
            (folder / name).mkdir(parents=True)
        for number, (focal, width) in enumerate([(100, 64), (50, 64), (100, 64), (100, 62)]):
            write_png(folder / f"image_2/{number:06}.png", np.zeros((40, width, 3), np.uint8))
            (folder / f"calib/{number:06}.txt").write_text(CALIBRATION.format(focal=focal))
            points = [(10.5, 1, -0.4, 0), (20.5, 2.2, -0.8, 0), (-5, 0, 0, 0)]
            np.array(points, "<f4").tofile(folder / f"velodyne/{number:06}.bin")
    return tmp_path / "object"


@pytest.mark.parametrize("named", [".", "training"])
def test_each_scan_is_projected_with_its_own_calibration(root, tmp_path, named):
    said = []
    imported = import_kitti(
        root / named, tmp_path / "set", options=ImportOptions(report=said.append)
    )
    assert (imported.frames, imported.ground_truth, list(imported.scenes)) == (4, "lidar", ["test"])
    assert "can overlap" in str(said)
    frames = open_dataset(tmp_path / "set").frames("test")
    assert sorted(len(each.frame_ids) for each in frames.sequences) == [1, 1, 2]
    for frame in frames:
        focal, info = 50 if frame.id.endswith("1") else 100, frame.sequence.info
        assert (info.source, info.intrinsics) == ("kitti", Intrinsics(focal, focal, 30, 20))
        # 1 m to the left and 0.4 m down at 10 m, and P2 adds 20 / 10 pixels.
        assert frame.depth[20 + focal * 4 // 100, 32 - focal // 10] == 10
        assert frame.depth.max() < 21


def test_a_frame_without_scan_or_calibration_is_in_no_split(root, tmp_path):
    (root / "training/calib/000000.txt").unlink()
    (root / "training/velodyne/000001.bin").unlink()
    assert import_kitti(root, tmp_path / "set").frames_with_depth == 2
    assert {f.id[-1] for f in open_dataset(tmp_path / "set").frames("test")} == {"2", "3"}


def test_what_does_not_apply_is_refused(root, tmp_path):
    with pytest.raises(DepthcueError, match="no annotated depth"):
        import_kitti(root, tmp_path / "set", ground_truth="annotated")
    with pytest.raises(DepthcueError, match="Leave out --depth, --standard"):
        import_kitti(root, tmp_path / "set", options=ImportOptions("eigen"))
    (root / "training/calib/000002.txt").write_text(CALIBRATION.format(focal="")[:60])
    with pytest.raises(DepthcueError, match=r"000002\.txt needs one line `P2:`"):
        import_kitti(root, tmp_path / "set")
    assert not (tmp_path / "set").exists()


def test_real_scans_agree_with_opencvs_projection(sample_data, tmp_path):
    folder = sample_data / "kitti_object/training"
    import_kitti(folder.parent, tmp_path)
    frames = open_dataset(tmp_path).frames("test")
    assert len(frames) == len(list(folder.glob("image_2/*")))
    for frame in frames:
        lines = (folder / f"calib/{frame.id[-6:]}.txt").read_text().strip().splitlines()
        rows = {
            k: np.array(v.split(), float).reshape(3, -1) for k, v in (x.split(":") for x in lines)
        }
        lens, lidar = rows["P2"][:, :3], rows["R0_rect"] @ rows["Tr_velo_to_cam"]
        scan = np.fromfile(folder / f"velodyne/{frame.id[-6:]}.bin", "<f4").reshape(-1, 4)[::20, :3]
        points = scan @ lidar[:, :3].T + lidar[:, 3] + np.linalg.solve(lens, rows["P2"][:, 3])
        points = points[points[:, 2] > 1]
        pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), lens, None)[0][:, 0].round()
        inside = ((pixels >= 0) & (pixels < frame.depth.shape[::-1])).all(axis=1)
        x, y = pixels[inside].astype(int).T
        assert len(x) > 300
        assert (np.abs(frame.depth[y, x] - points[inside, 2]) < 1 / 256).mean() > 0.98
