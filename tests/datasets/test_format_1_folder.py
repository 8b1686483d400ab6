"""A folder, and the data sets that format 1's release made of it: one whole and one half done."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.workflows.maintenance import verify_dataset


@pytest.fixture
def stored(tmp_path):
    def unpack(name):
        shutil.unpack_archive(Path(__file__).with_name("format_1_folder.zip"), tmp_path)
        return (tmp_path / name).rename(tmp_path / "set")

    return unpack


def test_it_is_repaired_and_added_to(stored, save, load, recording):
    location = stored("mine.zarr")
    for lost in location.glob("sequences/*porch*/*/c.*"):
        lost.unlink()
    dataset = load(save(recording("train/shed", [0])), depth_scale=1000)
    assert [len(dataset.frames(split)) for split in ("train", "test")] == [5, 2]
    assert dataset.frames("test")[1].depth[:2, 0].tolist() == [np.inf, pytest.approx(3.002)]
    assert verify_dataset(location).faults == []


def test_other_settings_or_pixels_are_refused(stored, save, load):
    root = stored("mine.zarr").with_name("mine")
    with pytest.raises(DepthcueError, match="already has a"):
        load(root, depth_scale=500)
    save({"test/porch/depth/0.png": np.full((6, 8), 2500, np.uint16)})
    with pytest.raises(DepthcueError, match="has changed"):
        load(root, depth_scale=1000)


def test_a_half_done_import_is_finished(stored, load):
    dataset = load(stored("half.zarr").with_name("mine"), depth_scale=1000)
    assert [len(dataset.frames(split)) for split in ("train", "test")] == [4, 2]
    assert dataset.frames("test")[1].depth[:2, 0] == pytest.approx([0, 3.002])
