"""A data set and a run of format version 1. Every later release must open them as they are."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from depthcue.core.images import write_png
from depthcue.cues import load_cue
from depthcue.datasets import open_dataset, read_instances
from depthcue.datasets.fingerprints import image_fingerprint
from depthcue.datasets.leaks import UsedFrames
from depthcue.models import load_model
from depthcue.training import make_recipe, train
from depthcue.workflows.maintenance import verify_dataset


@pytest.fixture
def stored(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format_1.zip"), tmp_path)
    return tmp_path


def test_the_data_set_opens_whole(stored):
    dataset = open_dataset(stored / "city.zarr")
    assert [len(dataset.frames(split)) for split in ("train", "train-50", "test")] == [2, 1, 2]
    frame = dataset.frames("train")[0]
    assert frame.pose[:3, 3] == pytest.approx([160, -40, 1.7])
    road = 1.7 * frame.intrinsics.fy / (31 - frame.intrinsics.cy)  # from the camera's height
    assert frame.depth[31, 24] == pytest.approx(road, rel=0.01)
    assert "Road" in {thing.kind for thing in read_instances(frame)[1]}
    assert np.isfinite(load_cue("B", stored / "city.zarr")(frame.rgb)).all()
    assert verify_dataset(stored / "city.zarr").faults == []


def test_the_run_scores_as_it_did_when_it_was_stored(depthcue, stored):
    then = json.loads((stored / "scores.json").read_text())["metrics"]
    now = json.loads(depthcue("evaluate", stored / "run", stored / "city.zarr", "--json").out)
    assert [now["abs_rel"], now["rmse"]] == pytest.approx([then["abs_rel"], then["rmse"]], rel=1e-3)


def test_its_pictures_are_known_again_and_nothing_is_written_into_it(stored, monkeypatch):
    def files():
        return {p: p.read_bytes() for p in (stored / "city.zarr").rglob("*") if p.is_file()}

    monkeypatch.setattr("pooch.os_cache", lambda _: stored / "cache")
    before, frames = files(), open_dataset(stored / "city.zarr").frames("train")
    assert UsedFrames.from_frames(frames).scenes == frames.scenes
    assert np.array_equal(frames.fingerprints, [image_fingerprint(each.rgb) for each in frames])
    assert frames.fingerprints.any(axis=1).all() and files() == before
    monkeypatch.setattr("depthcue.datasets.table.Table.read", None)  # the second time reads none
    again = open_dataset(stored / "city.zarr").frames("train")
    assert np.array_equal(again.fingerprints, frames.fingerprints)


def test_its_run_still_knows_its_scenes(stored):
    scenes = open_dataset(stored / "city.zarr").frames("train").scenes
    assert load_model(stored / "run").learned_from.scenes == scenes


def test_its_run_is_not_scored_on_a_copy_of_its_training_frames(depthcue, stored, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda _: stored / "cache")
    settings = stored / "run/run.json"
    moved = json.loads(settings.read_text()) | {"dataset": str(stored / "city.zarr")}
    settings.write_text(json.dumps(moved))
    frame = open_dataset(stored / "city.zarr").frames("train")[1]
    write_png(stored / "copy/test/a/0_rgb.png", frame.rgb)
    write_png(stored / "copy/test/a/0_depth.png", np.full(frame.depth.shape, 2000, np.uint16))
    depthcue("dataset", "import", "folder", stored / "copy", "copy.zarr", "--depth-scale", 1000)
    said = depthcue("evaluate", stored / "run", "copy.zarr").err
    assert f"is a copy of an image of the scene {frame.scene}" in said


def test_its_sequences_get_the_facts_that_their_source_implied(stored):
    info = open_dataset(stored / "city.zarr").frames()[0].sequence.info
    assert (info.is_metric, info.protocol, info.farthest) == (True, "full", 256)


def test_an_unfinished_run_resumes_to_what_its_release_would_have_made(stored, monkeypatch):
    monkeypatch.setattr("depthcue.core.devices.has_bfloat16", lambda _: False)
    shutil.unpack_archive(Path(__file__).with_name("format_1_unfinished.zip"), stored)
    changes = {"steps": 4, "width": 2, "levels": 2, "batch_size": 2, "snapshot_every": 4}
    recipe, run, statuses = make_recipe("pix2pix", "small", changes), stored / "unfinished", []
    train(stored / "city.zarr", run, recipe, "IB", device="cpu", report=statuses.append)
    assert next(status.done for status in statuses if status.unit == "steps") == 3
    found = load_model(run).predict(open_dataset(stored / "city.zarr").frames("test")[0].rgb)
    assert np.allclose(found, np.load(stored / "unbroken.npy"), rtol=1e-3)
