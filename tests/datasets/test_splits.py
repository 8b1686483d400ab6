import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import ImportOptions, import_kitti
from depthcue.datasets.splitting.lists import gather_lists, read_list
from depthcue.datasets.splitting.make_splits import make_splits
from depthcue.datasets.splitting.splits import Subset, hold_out_scenes

DRIVE = "2011_09_26_drive_0001_sync"


def ids(location, split):
    return {frame.id for frame in open_dataset(location).frames(split)}


@given(*[st.sets(st.sampled_from("abcdefghijklmnop"))] * 3)
def test_scenes_are_held_out_whole_and_never_move(scenes, usual, later):
    first = hold_out_scenes(scenes, usual, {})
    assert first.keys() == scenes
    assert ("train" in first.values()) == bool(scenes)
    assert ("test" in first.values()) == (len(scenes) > 1)
    if scenes - usual and scenes & usual:
        assert {scene for scene in scenes if first[scene] == "test"} == scenes & usual
    assert hold_out_scenes(scenes | later, usual, first).items() >= first.items()


def test_the_standard_lists_have_their_published_lengths(list_server, sample_data):
    eigen, nyu = gather_lists("eigen", {}), gather_lists("NYU", {})
    assert [len(each.frames) for each in (*eigen.values(), *nyu.values())] == [
        23158,
        697,
        24231,
        654,
    ]
    annotated = {id_ for id_, has_depth in eigen["test"].frames.items() if has_depth}
    monodepth = sample_data / "splits/monodepth2"
    assert read_list(monodepth / "eigen_benchmark/test_files.txt").frames.keys() == annotated
    assert (
        read_list(monodepth / "eigen/test_files.txt").frames.keys() == eigen["test"].frames.keys()
    )
    assert len(annotated) == 652


def test_a_download_is_checked_and_then_kept(list_server):
    file = list_server / "eigen_test_files_with_gt.txt"
    whole = file.read_bytes()
    file.write_bytes(whole[:-200])
    with pytest.raises(DepthcueError, match="checksum is wrong"):
        gather_lists("eigen", {})
    file.write_bytes(whole)
    first = gather_lists("eigen", {})
    file.write_bytes(b"")
    assert gather_lists("eigen", {}) == first


def test_a_partly_present_standard_counts_what_it_lacks(list_server, sample_data, tmp_path):
    raw, annotated = sample_data / "kitti/raw", sample_data / "kitti/annotated"
    import_kitti(raw, tmp_path / "set", annotated, options=ImportOptions("eigen"))
    lines = (list_server / "eigen_train_files_with_gt.txt").read_text().splitlines()
    here = [line for line in lines if (raw / line.split()[0]).exists()]
    train, test = (open_dataset(tmp_path / "set").frames(split) for split in ("train", "test"))
    assert (len(train), train.missing) == (len(here), 23158 - len(here))
    assert sum(frame.depth.any() for frame in test) + test.missing == 652
    assert any("0048" in frame.id for frame in test)  # listed without depth, so scores skip it


def test_the_benchmarks_own_split_stands_beside_the_others(kitti_tree, tmp_path):
    raw = kitti_tree(tmp_path / "raw", {1: 3, 2: 2})
    (raw / "val").mkdir()
    shutil.move(raw / "train" / DRIVE, raw / "val")
    import_kitti(raw, tmp_path / "set")
    with pytest.raises(DepthcueError, match="--replace"):
        make_splits(tmp_path / "set", standard="kitti")
    make_splits(tmp_path / "set", standard="kitti", name="kitti")
    assert ids(tmp_path / "set", "kitti-test") == ids(tmp_path / "set", "train")
    assert open_dataset(tmp_path / "set").frames("kitti-test").missing == 6852 - 3


@given(
    st.sampled_from([" ", "\t", ",", ";", "  "]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
    st.sampled_from(["", "image depth focal", "# mine"]),
    st.sampled_from([str, str.upper, lambda line: line.replace("/", "\\")]),
)
def test_a_list_however_it_was_saved(tmp_path_factory, gap, newline, encoding, title, spell):
    rows = [
        [f"2011_09_26/{DRIVE}/image_02/data/0000000005.png", "x/0000000005.png", "721.5"],
        [f"2011_09_26/{DRIVE}/image_02/data/0000000006.png", "None", "721.5"],
        [f"2011_09_26/{DRIVE}", "7", "r"],
        ["/kitchen_0028b/rgb_00045.jpg", "/kitchen_0028b/sync_depth_00045.png", "518.9"],
        ["home_office/rgb_00045.jpg", "home_office/sync_depth_00045.png", "518.9"],
    ]
    file = tmp_path_factory.mktemp("list") / "list.txt"
    file.write_bytes(
        newline.join([title, *(spell(gap.join(r)) for r in rows), gap]).encode(encoding)
    )
    assert read_list(file).frames == {
        f"{DRIVE}/image_02/0000000005": True,
        f"{DRIVE}/image_02/0000000006": False,
        f"{DRIVE}/image_03/0000000007": True,
        "kitchen_0028b/00045": True,
        "labeled/00045": True,
    }


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "list").write_text(f"x/{DRIVE} 7 l\nx/{DRIVE} 8\n")
    with pytest.raises(DepthcueError, match="Line 2"):
        read_list(tmp_path / "list")


def test_lists_that_share_a_drive_are_refused_before_anything_is_written(kitti_tree, tmp_path):
    lists = {role: tmp_path / role for role in ("train", "test")}
    for number, file in enumerate(lists.values()):
        file.write_text(f"2011_09_26/{DRIVE} {number} l")
    with pytest.raises(DepthcueError, match="share the scene 2011_09_26_drive_0001"):
        import_kitti(
            kitti_tree(tmp_path / "raw", {1: 2}),
            tmp_path / "set",
            options=ImportOptions(lists=lists),
        )
    assert not (tmp_path / "set").exists()


def test_scenes_are_held_out_by_name_and_survive_another_import(kitti_tree, tmp_path):
    raw, location = kitti_tree(tmp_path / "raw", {1: 2, 5: 2, 11: 2, 2: 1}), tmp_path / "set"
    import_kitti(raw, location)
    pool = ids(location, "train") | ids(location, "val")
    scene = min(open_dataset(location).frames("train").scenes)
    with pytest.raises(DepthcueError, match=r"replace or remove splits of .*: val"):
        make_splits(location, hold_out={"val": scene})
    make_splits(location, hold_out={"val": scene}, replace=True)
    import_kitti(raw, location)
    assert open_dataset(location).frames("val").scenes == {scene}
    assert ids(location, "train") == pool - ids(location, "val")


@pytest.mark.parametrize(
    ("request_", "problem"),
    [
        ({}, "No split is asked for"),
        ({"hold_out": {"val": "100%"}, "replace": True}, "leaves none"),
        ({"hold_out": {"val": "nowhere"}}, "no training scene"),
        ({"subsets": [0]}, "more than 0%"),
        ({"standard": "garg"}, "no list 'garg'"),
    ],
)
def test_a_bad_request_changes_nothing(streets, request_, problem):
    before = open_dataset(streets).catalogue
    with pytest.raises(DepthcueError, match=problem):
        make_splits(streets, **request_)
    assert open_dataset(streets).catalogue == before


@given(st.lists(st.integers(1, 300), min_size=1, max_size=5), st.integers(0, 9))
def test_subsets_are_nested_and_of_the_right_size(lengths, seed):
    rows = {str(i): np.arange(length) for i, length in enumerate(lengths)}
    tenth, quarter, whole = (
        {
            (name, row)
            for name, part in Subset("train", percent, seed).choose(rows).items()
            for row in part
        }
        for percent in (10, 25, 100)
    )
    assert tenth <= quarter <= whole and len(whole) == sum(lengths)
    assert len(quarter) == max(1, round(sum(lengths) / 4))


def test_subsets_are_splits_and_follow_their_seed(streets):
    make_splits(streets, subsets=[10, 25])
    first = ids(streets, "train-25")
    assert len(first) == 18 and ids(streets, "train-10") < first < ids(streets, "train")
    make_splits(streets, subsets=[25], seed=1, replace=True)
    assert ids(streets, "train-25") != first


def test_a_list_changes_its_own_split_only_and_holding_out_hides_no_gap(streets, tmp_path):
    before = {split: ids(streets, split) for split in ("train", "val")}
    lines = [" ".join(id_.split("/")[::2]) + " l" for id_ in sorted(before["train"])]
    (tmp_path / "list").write_text("\n".join([*lines, "2011_09_26_drive_0099_sync 1 l"]))
    make_splits(streets, lists={"train": tmp_path / "list"}, replace=True)
    assert {split: ids(streets, split) for split in before} == before
    make_splits(streets, hold_out={"val": "10%"}, seed=3, replace=True)
    assert open_dataset(streets).frames("train").missing == 1
