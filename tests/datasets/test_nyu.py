import shutil

import h5py
import numpy as np
import pytest
from PIL import Image
from scipy.io import loadmat, savemat

from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import ImportOptions, import_nyu, import_vkitti2

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (3, 6, 8, 3), np.uint8)
FILLED = RANDOM.uniform(0.5, 10, (3, 6, 8)).astype(np.float32)
RAW = FILLED * (RANDOM.random(FILLED.shape) > 0.3)


def save(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path)


def write_labeled(folder):
    """MATLAB stores columns first, and text as references to arrays of character codes."""
    with h5py.File(folder / "nyu_depth_v2_labeled.mat", "w", userblock_size=512) as file:
        file["images"] = RGB.transpose(0, 3, 2, 1)
        file["depths"], file["rawDepths"] = FILLED.transpose(0, 2, 1), RAW.transpose(0, 2, 1)
        scenes = file.create_dataset("scenes", (1, 3), h5py.ref_dtype)
        for index, room in enumerate(["kitchen_0004", "kitchen_0004", "office_0003"]):
            codes = np.array([[ord(letter)] for letter in room], np.uint16)
            scenes[0, index] = file.create_dataset(f"#refs#/{index}", data=codes).ref
    return folder / "nyu_depth_v2_labeled.mat"


def test_real_frames_of_two_layouts(sample_data, tmp_path):
    said = []
    import_nyu(sample_data / "nyu", tmp_path, options=ImportOptions(report=said.append))
    assert any("names 20 missing files" in status.text for status in said)
    train, test = (open_dataset(tmp_path).frames(split) for split in ("train", "test"))
    assert (len(train), len(test), test.missing) == (3, 40, 614)
    assert [each[0].sequence.info.ground_truth for each in (train, test)] == ["raw", "filled"]
    assert train.scenes == {"nyu/basement_0001"} and test[0].intrinsics.fx == 518.8579
    folder = sample_data / "nyu/densedepth/nyu2_test"
    assert np.array_equal(test[2].rgb, Image.open(folder / "00008_colors.png"))
    assert np.array_equal(np.rint(test[2].depth * 1000), Image.open(folder / "00008_depth.png"))
    official = loadmat(sample_data / "splits/nyu_splits.mat")["testNdxs"].ravel()
    assert [int(frame.id[-5:]) + 1 for frame in test] == official[:40].tolist()


@pytest.mark.parametrize(("filled", "depth"), [(False, RAW), (True, FILLED)])
def test_the_labeled_mat(tmp_path, filled, depth):
    labeled = write_labeled(tmp_path)
    with pytest.raises(DepthcueError, match=r"no splits\.mat"):
        import_nyu(labeled, tmp_path / "set")
    savemat(tmp_path / "splits.mat", {"trainNdxs": [[3]], "testNdxs": [[1], [2]]})
    imported = import_nyu(labeled, tmp_path / "set", filled=filled)
    assert imported.scenes == {"test": ["nyu/kitchen_0004"], "train": ["nyu/office_0003"]}
    assert imported.ground_truth == ("filled" if filled else "raw")
    for frame in open_dataset(tmp_path / "set").frames():
        index = int(frame.id[-5:])
        assert np.array_equal(frame.rgb, RGB[index]) and np.array_equal(frame.depth, depth[index])


def test_fastdepths_h5_files(tmp_path):
    for index, name in enumerate(["train/study_0008/00351.h5", "val/official/00002.h5"]):
        (tmp_path / name).parent.mkdir(parents=True)
        with h5py.File(tmp_path / name, "w") as file:
            file["rgb"], file["depth"] = RGB[index].transpose(2, 0, 1), FILLED[index]
    import_nyu(tmp_path, tmp_path / "set")
    (train,), (test,) = (open_dataset(tmp_path / "set").frames(s) for s in ("train", "test"))
    assert (train.id, test.id) == ("study_0008/00351", "labeled/00001")
    assert np.array_equal(test.rgb, RGB[1]) and np.array_equal(test.depth, FILLED[1])


def test_densedepths_training_depth_has_255_at_ten_metres(tmp_path):
    save(tmp_path / "nyu2_train/cafe_0001a_out/7.jpg", RGB[0])
    save(tmp_path / "nyu2_train/cafe_0001a_out/7.png", np.tile(np.uint8([255, 51]), (6, 4)))
    import_nyu(tmp_path, tmp_path / "set")
    assert open_dataset(tmp_path / "set").frames("train")[0].depth[0, :2].tolist() == [10, 2]


def test_the_bts_layout_with_its_lists(tmp_path):
    names = [
        "sync/cafe_0001a/{}_00000",
        "sync/cafe_0001a/{}_00001",
        "official_splits/test/bathroom/{}_00045",
    ]
    for name in [*names, "official_splits/train/cafe/{}_00002"]:
        save(tmp_path / "nyu" / f"{name.format('rgb')}.jpg", RGB[0])
        save(tmp_path / "nyu" / f"{name.format('sync_depth')}.png", np.full((6, 8), 2500, "u2"))
    assert import_nyu(tmp_path / "nyu", tmp_path / "all").frames == 3
    (tmp_path / "train").write_text(
        "/cafe_0001a/rgb_00001.jpg /cafe_0001a/sync_depth_00001.png 518"
    )
    (tmp_path / "test").write_text("bathroom/rgb_00045.jpg bathroom/sync_depth_00045.png 518")
    lists = {role: tmp_path / role for role in ("train", "test")}
    import_nyu(tmp_path / "nyu", tmp_path / "set", options=ImportOptions(lists=lists))
    (train,), (test,) = (open_dataset(tmp_path / "set").frames(role) for role in lists)
    assert (train.id, test.id, test.depth[0, 0]) == ("cafe_0001a/00001", "labeled/00045", 2.5)


def test_depth_that_is_not_metric_is_no_layout(sample_data, tmp_path):
    with pytest.raises(DepthcueError, match="no NYU images"):
        import_nyu(sample_data / "nyu/normalised_8bit", tmp_path)


def test_virtual_kitti_from_two_roots(sample_data, tmp_path):
    for root, other in ("pictures", "depth"), ("maps", "rgb"):
        shutil.copytree(
            sample_data / "vkitti2", tmp_path / root, ignore=shutil.ignore_patterns(other)
        )
    with pytest.raises(DepthcueError, match="no depth maps"):
        import_vkitti2(tmp_path / "pictures", tmp_path / "set")
    import_vkitti2(tmp_path / "pictures", tmp_path / "set", tmp_path / "maps")
    frame = open_dataset(tmp_path / "set").frames("train")[9]
    centimetres = np.array(Image.open(next((tmp_path / "maps").rglob("depth_00009.png"))))
    assert np.array_equal(
        np.rint(frame.depth * 100), np.where(centimetres == 65535, np.inf, centimetres)
    )
    assert (frame.scene, frame.sequence.info.condition) == ("vkitti2/scene01", "15-deg-left")
