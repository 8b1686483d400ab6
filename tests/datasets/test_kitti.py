import re
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.core.images import write_png
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import ImportOptions, import_kitti
from depthcue.datasets.importers.benchmarks.kitti_sensors import project_scan, read_intrinsics
from depthcue.datasets.importers.benchmarks.kitti_splits import EIGEN_TEST_DRIVES

PROJECTION = "700 0 600 45 0 710 170 0.2 0 0 1 0.003"


def test_real_frames_come_out_as_pillow_reads_them(sample_data, tmp_path):
    raw, annotated = sample_data / "kitti/raw", sample_data / "kitti/annotated"
    imported = import_kitti(raw, tmp_path, annotated)
    assert (imported.frames, imported.frames_with_depth) == (19, 16)
    assert imported.scenes == {
        "train": ["2011_09_26_drive_0001"],
        "test": ["2011_09_30_drive_0027"],
    }
    dataset = open_dataset(tmp_path)
    for frame in dataset.frames():
        drive, camera, number = frame.id.split("/")
        image = raw / drive[:10] / drive / camera / "data" / f"{number}.png"
        depth = annotated / "train" / drive / "proj_depth/groundtruth" / camera / f"{number}.png"
        assert np.array_equal(frame.rgb, Image.open(image))
        assert np.all(frame.depth * 256 == (np.array(Image.open(depth)) if depth.exists() else 0))
    assert dataset.frames("train")[0].intrinsics == Intrinsics(
        721.5377, 721.5377, 609.5593, 172.854
    )
    assert dataset.frames("test")[0].intrinsics is None


def test_jpeg_copies_of_both_cameras(sample_data, tmp_path):
    imported = import_kitti(
        sample_data / "kitti/raw_jpg", tmp_path, sample_data / "kitti/annotated"
    )
    assert imported.frames_with_depth == 72 and list(imported.scenes) == ["train"]
    assert [len(rows) for rows in open_dataset(tmp_path).frames().rows.values()] == [60, 12]


def test_the_held_out_drives_are_those_of_the_published_list(sample_data):
    lines = (sample_data / "splits/bts/eigen_test_files_with_gt.txt").read_text()
    assert set(re.findall(r"(2011_\d\d_\d\d_drive_\d+)_sync", lines)) == EIGEN_TEST_DRIVES


def test_a_truncated_png_is_named_and_costs_nothing(kitti_tree, tmp_path):
    store = tmp_path / "set"
    import_kitti(kitti_tree(tmp_path / "raw", {1: 2}), store)
    raw = kitti_tree(tmp_path / "raw", {5: 40})
    (image,) = raw.glob("*/*0005_sync/image_02/data/*35.png")
    whole = image.read_bytes()
    image.write_bytes(whole[:500])
    with pytest.raises(DepthcueError, match=r"0000000035\.png is cut short"):
        import_kitti(raw, store)
    assert [frame.rgb.shape for frame in open_dataset(store).frames()] == [(40, 96, 3)] * 2

    image.write_bytes(whole)
    statuses = []
    import_kitti(raw, store, options=ImportOptions(report=statuses.append))
    assert statuses[-1].total == 8  # only the shard that failed
    assert len(open_dataset(store).frames()) == 42


def test_removing_the_bad_file_is_a_fix_too(kitti_tree, tmp_path):
    raw = kitti_tree(tmp_path / "raw", {1: 3})
    (image,) = raw.glob("*/*/image_02/data/*01.png")
    image.write_bytes(b"")
    with pytest.raises(DepthcueError, match="move it away"):
        import_kitti(raw, tmp_path / "set")
    image.unlink()
    assert import_kitti(raw, tmp_path / "set").frames == 2


@pytest.mark.parametrize(
    ("depth", "problem"),
    [(np.ones((40, 96), np.uint8), "not a 16-bit"), (np.ones((32, 96), np.uint16), "is 96x32")],
)
def test_depth_of_another_kind_is_refused(kitti_tree, tmp_path, depth, problem):
    raw = kitti_tree(tmp_path / "raw", {1: 1})
    write_png(next((raw / "train").rglob("*.png")), depth)
    with pytest.raises(DepthcueError, match=problem):
        import_kitti(raw, tmp_path / "set")


@pytest.mark.parametrize(
    ("raw", "problem"),
    [("typo", "no folder"), ("train", "no KITTI images"), ("2011_09_26", "no depth maps")],
)
def test_a_missing_half_is_named_before_anything_is_written(kitti_tree, tmp_path, raw, problem):
    with pytest.raises(DepthcueError, match=problem):
        import_kitti(kitti_tree(tmp_path, {1: 1}) / raw, tmp_path / "set")
    assert not (tmp_path / "set").exists()


@given(
    st.sampled_from(["P_rect_02:", "p_rect_02 :", "  P_RECT_02:\t"]),
    st.sampled_from([" ", "\t", ", ", ";"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_calibration_however_it_was_saved(key, separator, newline, encoding):
    lines = [key + PROJECTION.replace(" ", separator), "calib_time: 09-Jan-2012 13:57:47"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "calib").write_bytes(newline.join(lines).encode(encoding))
        assert read_intrinsics(Path(folder, "calib"), "image_02") == Intrinsics(700, 710, 600, 170)


@pytest.mark.parametrize("line", ["", PROJECTION[4:], PROJECTION.replace(".", ","), "nan " * 12])
def test_bad_calibration_is_refused(tmp_path, line):
    (tmp_path / "calib").write_text(f"P_rect_02: {line}")
    with pytest.raises(DepthcueError, match="12 numbers"):
        read_intrinsics(tmp_path / "calib", "image_02")


def test_projected_lidar_agrees_with_annotated_depth(sample_data, tmp_path):
    def frame_five(kind):
        raw, annotated = sample_data / "kitti/raw", sample_data / "kitti/annotated"
        import_kitti(raw / "2011_09_26", tmp_path / kind, annotated, kind)
        frame = open_dataset(tmp_path / kind).frames()[0]
        assert frame.id.endswith("02/0000000005") and frame.sequence.info.ground_truth == kind
        return frame.depth

    truth = frame_five("annotated")
    # These errors were measured with a separate implementation of each projection.
    for kind, expected in ("lidar", 0.011), ("lidar-classic", 0.023):
        depth = frame_five(kind)
        both = (depth > 0) & (truth > 0)
        error = np.mean(np.abs(depth - truth)[both] / truth[both])
        assert both.sum() > 5000 and error == pytest.approx(expected, abs=0.002)


def test_a_scan_keeps_the_nearest_point_and_drops_those_out_of_view(tmp_path):
    # Forward, left, up, reflectance; for a camera at the lidar, with a focal length of 10.
    points = [[20, -2, 0, 1], [10, -1, 0, 1], [-10, 1, 0, 1], [1, 50, 0, 1], [5, 0, 0.5, 1]]
    np.array(points, "<f4").tofile(tmp_path / "scan")
    depth = project_scan(
        tmp_path / "scan", np.array([[2, -10, 0, 0], [1, 0, -10, 0], [1, 0, 0, 0]]), (3, 5), False
    )
    assert (depth / 256).tolist() == [[0, 0, 5, 0, 0], [0, 0, 0, 10, 0], [0] * 5]


def test_the_cropped_selection(sample_data, tmp_path):
    selection = sample_data / "kitti/depth_selection"
    assert import_kitti(selection, tmp_path / "alone").scenes == {"test": ["2011_09_26_drive_0002"]}
    frames = open_dataset(tmp_path / "alone").frames("test")
    (depth,) = selection.glob("*/groundtruth_depth/*.png")
    assert np.array_equal(frames[0].depth * 256, Image.open(depth)) and frames.missing == 999


def test_archives_may_be_unpacked_anywhere_in_one_root(sample_data, tmp_path):
    imported = import_kitti(sample_data / "kitti", tmp_path)
    assert imported.frames_with_depth == 76 + 1 and "selection-test" in imported.scenes
    (lossless,) = sample_data.glob("kitti/raw/*/*0001_sync/image_02/data/*05.png")
    assert np.array_equal(open_dataset(tmp_path).frames()[0].rgb, Image.open(lossless))


def test_what_was_found_is_said_before_anything_is_written(sample_data, tmp_path):
    said = []

    def listen(status):
        if not (tmp_path / "set").exists():
            said.append(status.text)

    raw, annotated = sample_data / "kitti/raw_jpg", sample_data / "kitti/annotated"
    import_kitti(raw, tmp_path / "set", annotated, options=ImportOptions(report=listen))
    assert "72 images with depth, 0 without, and 4 depth maps that have no image" in said[0]
    assert re.search(r"depth is from \d\.\d+ to [78]\d\.\d+ m", said[1]) and "4.5x" in said[2]
