"""Every score says whether its frames are those that papers score."""

import json
import os
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.io import loadmat

from depthcue.core.images import write_png
from depthcue.datasets import open_dataset
from depthcue.datasets.frames import SequenceInfo
from depthcue.datasets.importers import import_kitti
from depthcue.datasets.splitting.lists import read_list
from depthcue.datasets.splitting.standards import standard_list

HERE = "--workers", 1


def named(ids, source="folder", **origin):
    sequence = SimpleNamespace(info=SequenceInfo("", "", (1, 1), source, origin=origin))
    return [SimpleNamespace(id=id_, sequence=sequence) for id_ in ids]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("monodepth2/eigen/test_files.txt", "kitti-eigen-697"),
        ("monodepth2/eigen_benchmark/test_files.txt", "kitti-eigen-652"),
        ("bts/nyudepthv2_test_files_with_gt.txt", "nyu-654"),
    ],
)
def test_a_list_is_known_by_all_of_its_frames_and_no_others(sample_data, file, name):
    ids = list(read_list(sample_data / "splits" / file).frames)
    assert standard_list(named(ids)) == standard_list(named(ids[::-1])) == name
    assert standard_list(named(ids[1:])) is standard_list(named([*ids[1:], "mine/99999"])) is None


def test_nyus_test_frames_are_known_in_any_folder(sample_data):
    lists = loadmat(sample_data / "splits/nyu_splits.mat")
    test, train = ([f"nyu2/{n}_rgb" for n in lists[k].ravel()] for k in ("testNdxs", "trainNdxs"))
    assert standard_list(named(test)) == "nyu-654" and standard_list(named(train[:654])) is None


def test_a_benchmarks_own_test_set_must_be_whole():
    ids = [f"a/{n}" for n in range(6852)]
    assert standard_list(named(ids[:1000], "kitti-cropped")) == "kitti-val-selection-1000"
    assert standard_list(named(ids, "kitti", benchmark="val")) == "kitti-benchmark-val-6852"
    assert standard_list(named(ids[:999], "kitti-cropped")) is None
    assert standard_list(named(ids, "kitti", benchmark="train")) is None


def test_the_cropped_selection_has_a_protocol_of_its_own(sample_data, tmp_path):
    import_kitti(sample_data / "kitti/depth_selection", tmp_path)
    assert open_dataset(tmp_path).frames("test")[0].sequence.info.protocol == "kitti-cropped"


@pytest.fixture(scope="module")
def complete(sample_data, tmp_path_factory):
    """Eigen's test frames, two of his training frames and two others, all tiny."""
    root, lists = tmp_path_factory.mktemp("kitti"), sample_data / "splits/bts"
    write_png(root / "image", np.zeros((8, 16, 3), np.uint8))
    write_png(root / "depth", np.full((8, 16), 2560, np.uint16))
    test = (lists / "eigen_test_files_with_gt.txt").read_text().splitlines()
    train = (lists / "eigen_train_files_with_gt.txt").read_text().splitlines()[:2]
    others = [line.replace("image_02", "image_03") for line in (test[0], train[0])]
    for image, depth, _ in map(str.split, test + train + others):
        for source, path in ("image", root / "raw" / image), ("depth", root / "raw/train" / depth):
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.name != "None":
                os.link(root / source, path)
    return root / "raw"


def test_a_complete_copy_gets_the_standard_split_and_keeps_its_frames(
    depthcue, complete, list_server
):
    assert "Eigen's standard" in depthcue("dataset", "import", "kitti", complete, "k", *HERE).err
    dataset = open_dataset("k")
    assert {k: len(dataset.frames(k)) for k in dataset.splits} == {"train": 2, "test": 697}
    assert len(dataset.frames()) == 697 + 4
    for frame in dataset.frames("test"):
        write_png(complete.parent / f"maps/{frame.id}.png", np.full((8, 16), 10, np.uint16))
    command = "evaluate", "--predictions", complete.parent / "maps", "k", "--depth-scale", 1
    scores = json.loads(depthcue(*command, "--json", "--save", "saved.json").out)
    assert (scores["standard_list"], scores["frames_scored"]) == ("kitti-eigen-652", 652)
    assert "the standard list kitti-eigen-652" in depthcue("compare", "saved.json").out


def test_without_the_lists_whole_drives_are_held_out_under_another_name(
    depthcue, complete, list_server
):
    (list_server / "eigen_test_files_with_gt.txt").unlink()
    said = depthcue("dataset", "import", "kitti", complete, "k", *HERE).err
    assert "download failed" in said and "named kitti-drives" in said
    assert len(open_dataset("k").frames("test")) == 652 + 1


def test_a_score_on_whole_drives_says_that_it_is_no_standard(depthcue, trained):
    command = "evaluate", trained.run, trained.dataset
    table, scores = depthcue(*command).out, json.loads(depthcue(*command, "--json").out)
    assert "Split test (kitti-drives)" in table and "NOT a standard list" in table
    assert (scores["standard_list"], scores["split_kind"]) == (None, "kitti-drives")
