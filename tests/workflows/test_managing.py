import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from depthcue.core.video import Video
from depthcue.cues import load_cue
from depthcue.cues.storage import CueReader
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti


def test_info_counts_frames_bytes_and_depth(depthcue, trained):
    info = json.loads(depthcue("dataset", "info", trained.dataset, "--json").out)
    on_disk = sum(
        file.stat().st_size for file in trained.dataset.glob("sequences/*/**/*") if file.is_file()
    )
    assert sum(row["megabytes"] for row in info["sequences"]) == pytest.approx(on_disk / 1e6)
    assert {row["name"]: row["frames"] for row in info["splits"]} == {
        "train": 72,
        "val": 36,
        "test": 8,
    }
    shares = {row["metres"]: row["share"] for row in info["depth"]}
    assert shares["none"] == pytest.approx(0.3, abs=0.02)  # the streets' holes
    assert shares["4 to 8"] > 0.2 and shares["64 to 128"] == shares["sky"] == 0
    assert "####" in depthcue("dataset", "info", trained.dataset).out


def test_show_draws_a_sheet_or_a_video_and_overwrites_nothing(depthcue, trained):
    command = "dataset", "show", trained.dataset, "--cues", "RB", "--split", "test"
    assert depthcue(*command).code == 0 and Image.open("sheet.png").width == 4 * 420
    assert "--overwrite" in depthcue(*command).err
    assert depthcue(*command, "--out", "walk.mp4").code == 0 and len(Video(Path("walk.mp4"))) == 8


def test_verify_finds_faults_and_repair_lets_the_writer_mend_them(depthcue, kitti_tree, tmp_path):
    importing = "dataset", "import", "kitti", kitti_tree(tmp_path / "raw", {1: 40}), "set"
    extracting = "cues", "extract", "set", "--cues", "B"
    assert depthcue(*importing).code == depthcue(*extracting).code == 0
    (shard,) = Path("set").glob("sequences/*/depth/c.1.0.0")
    shard.write_bytes(shard.read_bytes().replace(b"\0", b"\1", 1))
    next(Path("set").glob("cues/B/*/frames/*/sharpness/c.0.*")).unlink()
    found = depthcue("dataset", "verify", "set", "--json")
    faults = {(f["table"][:4], f["shard"], f["kind"]) for f in json.loads(found.out)["faults"]}
    assert found.code == 1 and faults == {("sequ", 1, "damaged"), ("cues", 0, "unfinished")}
    depthcue("dataset", "verify", "set", "--repair")
    assert depthcue(*importing).code == depthcue(*extracting).code == 0
    assert depthcue("dataset", "verify", "set").code == 0


def test_merge_joins_frames_splits_and_cues(depthcue, trained, city):
    for _ in range(2):
        assert depthcue("dataset", "merge", trained.dataset, city, "--out", "both").code == 0
    both = open_dataset("both")
    assert len(both.frames("train")) == 72 + 4 and len(both.frames()) == 116 + 10
    assert np.array_equal(both.frames()[-1].pose, open_dataset(city).frames()[-1].pose)
    cue, frames = load_cue("R", "both"), both.frames("val")
    np.testing.assert_equal(CueReader(both, [cue], frames)(frames[0]), [cue.encode(frames[0].rgb)])


def test_merge_refuses_to_make_a_leak(depthcue, streets, kitti_tree, tmp_path):
    raw = kitti_tree(tmp_path / "raw", {2: 1})  # a test drive there, and alone a training drive
    for folder in list(raw.rglob("image_02")):
        shutil.move(folder, folder.with_name("image_03"))
    import_kitti(raw, tmp_path / "other")
    assert "share the scene" in depthcue("dataset", "merge", "other", "--out", streets).err
    assert len(open_dataset(streets).frames()) == 116


def test_an_export_reads_as_bts_reads_kitti(depthcue, city):
    assert depthcue("dataset", "export", city, "--out", "files").code == 0
    lines = Path("files/train_files_with_gt.txt").read_text().splitlines()
    for line, frame in zip(lines, open_dataset(city).frames("train"), strict=True):
        image, depth, focal = line.split()
        assert np.array_equal(Image.open(f"files/raw/{image}"), frame.rgb) and float(focal) == 128
        metres = np.array(Image.open(f"files/depth/{depth}")) / 256
        assert np.array_equal(metres, np.where(np.isinf(frame.depth), 0, frame.depth))
    scored = depthcue(
        "evaluate", "--predictions", "files/depth", city, "--depth-scale", 256, "--json"
    )
    assert json.loads(scored.out)["abs_rel"] == 0
    assert "not an export" in depthcue("dataset", "export", city, "--out", "files/raw").err


def test_a_point_cloud_has_the_road_at_height_zero(depthcue, city):
    depthcue(
        "dataset",
        "export",
        city,
        "--out",
        "files",
        "--format",
        "ply",
        "--every",
        4,
        "--split",
        "train",
    )
    (cloud,) = Path("files").rglob("*.ply")
    header, _, body = cloud.read_bytes().partition(b"end_header\n")
    vertices = np.frombuffer(body, "3<f4, 3u1")
    assert f"element vertex {len(vertices)}\n".encode() in header
    assert np.abs(vertices["f0"][-138:-118, 2]).max() < 0.02  # the middle of the bottom row


def test_a_standard_split_can_be_merged_and_still_counts_what_it_lacks(depthcue, nyu_rooms, city):
    assert depthcue("dataset", "merge", nyu_rooms, city, "--out", "both").code == 0
    frames = open_dataset("both").frames("test")
    assert (len(frames), frames.missing) == (40 + 6, 614)


def test_verify_misses_no_ids_and_repair_drops_a_half_done_import(depthcue, streets, kitti_tree):
    raw = kitti_tree(Path("raw"), {77: 1})
    image = next(raw.glob("*/*/image_02/data/*.png"))
    image.write_bytes(image.read_bytes()[:200])
    assert (
        depthcue("dataset", "import", "kitti", raw, streets).code
        == depthcue("dataset", "verify", streets).code
        == 1
    )
    assert depthcue("dataset", "verify", streets, "--repair").code == 0
    shutil.rmtree(next(streets.glob("sequences/*/frame_id/c")))
    assert "frame_id" in depthcue("dataset", "verify", streets).out
