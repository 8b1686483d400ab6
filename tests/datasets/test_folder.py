import cv2
import numpy as np
import OpenEXR
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.core.video import write_video
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import FolderSettings, import_folder
from depthcue.datasets.importers.folders.pairing import pair_by_list

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
METRES = np.random.default_rng(1).uniform(1, 9, (6, 8)).astype(np.float32)
MILLIMETRES = (METRES * 1000).astype(np.uint16)


def write(root, files):
    for name, values in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".npy":
            np.save(path, values)
        elif path.suffix == ".exr":
            OpenEXR.File({}, {"Z": values}).write(str(path))
        elif path.suffix == ".pfm":  # rows run upwards
            path.write_bytes(b"Pf\n8 6\n-0.003922\n" + values[::-1].astype("<f4").tobytes())
        else:
            Image.fromarray(values).save(path)
    return root


def middlebury(path):
    return np.frombuffer(path.read_bytes()[-741 * 497 * 4 :], "<f4").reshape(497, 741)[::-1]


@pytest.fixture
def imported(tmp_path):
    def frames(files, **settings):
        source = write(tmp_path / "mine", files) if isinstance(files, dict) else files
        import_folder(source, tmp_path / "set", FolderSettings(**settings))
        return open_dataset(tmp_path / "set").frames()

    return frames


@pytest.mark.parametrize("suffix", ["npy", "exr", "pfm", "tiff"])
def test_floats_come_out_bit_for_bit(imported, suffix):
    (frame,) = imported({"a.png": RGB, f"a.{suffix}": METRES}, depth_scale=1)
    assert np.array_equal(frame.depth, METRES) and np.array_equal(frame.rgb, RGB)


@pytest.mark.parametrize(
    ("image", "depth"),
    [
        ("rgb/7.png", "depth/7.png"),
        ("7_colors.PNG", "7_depth.png"),
        ("frame-7.color.jpg", "frame-7.depth.png"),
        ("7.jpg", "7.png"),
        ("depth data/Images/größe 7.png", "depth data/GT/größe 7.tif"),
    ],
)
def test_pairs_are_found_by_name(imported, image, depth):
    others = {image.replace("7", "10"): RGB, depth.replace("7", "10"): MILLIMETRES * 2}
    frames = imported({image: RGB, depth: MILLIMETRES, **others}, depth_scale=1000)
    assert [round(frame.depth[0, 0] * 1000 / MILLIMETRES[0, 0]) for frame in frames] == [1, 2]


def test_sizes_may_be_mixed_and_folders_settle_splits(imported, tmp_path):
    files = {
        "train/a.png": RGB,
        "train/b.png": RGB[:4],
        "Test/c.png": RGB[::-1],
        "Test/lone.png": RGB,
    }
    maps = write(
        tmp_path / "maps", {"train/a.npy": METRES, "train/b.npy": METRES[:4], "Test/c.npy": METRES}
    )
    assert len(imported(files, depth=maps, depth_scale=1, fov=90)) == 4
    train, test = (open_dataset(tmp_path / "set").frames(split) for split in ("train", "test"))
    assert [*sorted(frame.id for frame in train), test[0].id] == [
        "mine/train/a",
        "mine/train/b",
        "mine/Test/c",
    ]
    assert len(train.scenes) == 1 and train[0].intrinsics.fx == pytest.approx(4)


def test_holes_and_sky_in_floats(imported):
    depth = np.tile(np.float32([np.nan, -1, 0, 250, 1e5, np.inf, 300, 300]), (6, 1))
    (frame,) = imported({"a.png": RGB, "a.npy": depth}, depth_scale=100, sky=1e5)
    assert frame.depth[0, :6].tolist() == [0, 0, 0, 2.5, np.inf, np.inf]


def test_images_alone_and_a_video(imported, tmp_path):
    (frame,) = imported({"a.png": RGB})
    assert not frame.depth.any() and frame.sequence.info.ground_truth == "none"
    write_video(
        tmp_path / "walk.mp4", (np.full((32, 48, 3), 6 * n, np.uint8) for n in range(40)), 10
    )
    frames = [each for each in imported(tmp_path / "walk.mp4") if each.id.startswith("walk")]
    assert np.allclose([each.rgb.mean() for each in frames], 6 * np.arange(40), atol=5)


@pytest.mark.parametrize(
    ("files", "settings", "problem"),
    [
        ({"a_depth.png": MILLIMETRES}, {}, r"unit is not known.*uint16 from \d+ to \d+"),
        ({"a.npy": METRES}, {}, "unit is not known"),
        ({"a_depth.png": MILLIMETRES}, {"depth_scale": 0.001}, "not 0.001"),
        ({"a_depth.png": RGB[..., 0]}, {"depth_scale": 1}, "8-bit"),
        ({"a_depth.png": RGB}, {"depth_scale": 1}, "colour-mapped"),
        ({"a.npy": METRES[:4]}, {"depth_scale": 1}, "is 8x4, but its images are 8x6"),
        ({"b.npy": METRES}, {"depth_scale": 1}, "none of the 1 depth maps"),
        ({}, {"depth_scale": 1}, "no depth maps"),
        ({"a.npy": METRES, "a_depth.png": MILLIMETRES}, {"depth_scale": 1}, "not clear"),
        ({"a_disp.pfm": METRES}, {"depth_scale": 1}, "disparity"),
        (
            {"a_disp.png": MILLIMETRES},
            {"baseline": 0.5, "fov": 90},
            "disparity's unit is not known",
        ),
        ({"a_disp.pfm": METRES}, {"baseline": 540, "fov": 10}, "not mm"),
        ({"train/x/a.png": RGB, "test/y/a.png": RGB}, {}, "share the scene"),
        ({"a.npy": np.full((6, 8), 2**24 + 1)}, {"depth_scale": 1e6}, "does not fit"),
        (
            {"a.npy": MILLIMETRES, "b.png": RGB, "b.npy": METRES * 999},
            {"depth_scale": 1000},
            "does not fit",
        ),
        ({"b.png": RGB[:4]}, {"intrinsics": Intrinsics(1, 1, 1, 1)}, "several sizes"),
    ],
)
def test_doubtful_depth_is_named_and_never_published(imported, tmp_path, files, settings, problem):
    with pytest.raises(DepthcueError, match=problem):
        imported({"a.png": RGB, **files}, **settings)
    with pytest.raises(DepthcueError):
        open_dataset(tmp_path / "set")


def test_an_image_that_exif_turns_over_is_not_paired_blindly(imported, tmp_path):
    exif = Image.Exif()
    exif[274] = 3
    Image.fromarray(RGB).save(write(tmp_path / "mine", {"a.npy": METRES}) / "a.jpg", exif=exif)
    with pytest.raises(DepthcueError, match="EXIF"):
        imported({}, depth_scale=1)


def test_a_pickle_is_never_loaded(imported, tmp_path):
    np.save(
        write(tmp_path / "mine", {"a.png": RGB}) / "a.npy", np.array([print]), allow_pickle=True
    )
    with pytest.raises(DepthcueError, match="damaged or not an image"):
        imported({}, depth_scale=1)


@given(st.sampled_from([" ", "\t", ",", "; "]), st.sampled_from(["{}", '"{}"']), st.booleans())
def test_a_list_of_pairs_however_it_was_saved(tmp_path_factory, gap, quoted, has_title):
    root = write(tmp_path_factory.mktemp("pairs"), {"my rgb/1.5.png": RGB, "d/2.npy": METRES})
    rows = [["rgb", "depth"]] * has_title + [
        ["my rgb\\1.5.png", "/d/2.npy", "518.9"],
        ["x.png", "y.png"],
    ]
    (root / "list").write_text("\r\n\r\n".join(gap.join(map(quoted.format, row)) for row in rows))
    pairs = pair_by_list(root / "list", root, None)
    assert pairs.depth_of == {root / "my rgb/1.5.png": root / "d/2.npy"} and len(pairs.missing) == 2


@pytest.mark.parametrize(
    ("folder", "settings", "expected"),
    [
        ("png16_mm", {"depth_scale": 1000}, lambda at: cv2.imread(at / "gt_depth.png", -1) / 1000),
        ("npy_metres", {"depth_scale": 1}, lambda at: np.load(at / "gt_depth.npy")),
        ("npy_fastdepth", {"depth_scale": 1}, lambda at: np.load(at / "depth.npy")),
        (
            "pfm_disparity",  # by Middlebury's formula
            {
                "baseline": 0.193001,
                "disparity_offset": 32.778,
                "intrinsics": Intrinsics(999.421, 999.421, 294, 253),
            },
            lambda at: 0.193001 * 999.421 / (middlebury(at / "disp0GT.pfm") + 32.778),
        ),
    ],
)
def test_real_files(imported, sample_data, folder, settings, expected):
    (frame,) = imported(sample_data / "other" / folder, **settings)
    assert np.allclose(frame.depth, expected(sample_data / "other" / folder), rtol=1e-6)


def test_a_real_exr_has_its_sky_on_top(imported, sample_data):
    (frame,) = imported(sample_data / "other/exr_metres", depth_scale=1, sky=1000)
    assert np.isinf(frame.depth[0]).any() and 0.5 < frame.depth[-1].max() < 50


@pytest.mark.parametrize("layout", ["mydata/{}/{}", "{}_images/{}"])
@pytest.mark.parametrize("has_depth", [True, False])
def test_the_users_own_split_folders_are_kept(imported, tmp_path, layout, has_depth):
    for split, rgb in ("train", RGB), ("test", RGB[::-1]):
        maps = {layout.format(split, "a.npy"): METRES} if has_depth else {}
        write(tmp_path / "mine", {layout.format(split, "a.png"): rgb, **maps})
    imported({}, depth_scale=1 if has_depth else None)
    for split in "train", "test":
        (frame,) = open_dataset(tmp_path / "set").frames(split)
        assert split in frame.id


@pytest.mark.parametrize("change", [{"0.png": RGB[::-1], "0.npy": METRES}, {"1.npy": METRES * 2}])
def test_a_folder_that_has_changed_is_not_imported_over_itself(imported, change):
    assert len(imported({"1.png": RGB, "1.npy": METRES}, depth_scale=1)) == 1
    assert len(imported({}, depth_scale=1)) == 1  # unchanged, it may be imported again
    with pytest.raises(DepthcueError, match="already has a"):
        imported(change, depth_scale=1)
