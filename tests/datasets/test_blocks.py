"""One long recording, divided into blocks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset
from depthcue.datasets.leaks import UsedFrames, learn_from
from depthcue.datasets.splitting.make_splits import make_splits
from depthcue.datasets.splitting.timelines import timelines_of
from depthcue.workflows.maintenance import merge_datasets


def numbers(location):
    dataset = open_dataset(location)
    return {s: {int(f.id.rpartition("/")[2]) for f in dataset.frames(s)} for s in dataset.splits}


def blocks(**ranges):
    return {split: {*range(*ends)} for split, ends in ranges.items()}


def test_blocks_have_gaps_and_can_be_cut_anew(save, load, recording):
    root = save(recording("left", range(100)) | recording("right", range(1000, 1100)))
    first = load(root, depth_scale=1000)
    location = first.location
    assert numbers(location) == blocks(train=(0, 70), val=(75, 85), test=(90, 100))
    assert len(first.frames("val")) == 20 and load(root, depth_scale=1000) == first
    seen = learn_from(first.frames("train"), {s: first.frames(s) for s in ("val", "test")})

    make_splits(location, hold_out={"val": "10%", "test": "35%"})
    assert numbers(location) == blocks(train=(0, 45), val=(50, 60), test=(65, 100))
    by_name_alone = UsedFrames(seen.scenes)
    assert by_name_alone.find_overlap(open_dataset(location).frames("test"))
    with pytest.raises(DepthcueError, match="--replace"):
        make_splits(location, hold_out={"val": "20%"})
    make_splits(location, hold_out={"val": "20%"}, replace=True)
    assert numbers(location) == blocks(train=(0, 35), val=(40, 60), test=(65, 100))
    make_splits(location, hold_out={"test": "5%"}, replace=True)
    assert numbers(location) == blocks(train=(0, 65), val=(70, 90), test=(95, 100))
    with pytest.raises(DepthcueError, match="leaves none"):
        make_splits(location, hold_out={"test": "80%"}, replace=True)


def test_blocks_survive_a_merge_and_an_export(depthcue, save, load, recording):
    dataset = load(save(recording("a", range(40))), depth_scale=1000)
    assert dataset.splits == ["train"]
    whole = UsedFrames(frozenset(dataset.frames().scenes))
    make_splits(dataset.location, hold_out={"test": "25%"})
    merge_datasets([dataset.location], "merged")
    depthcue("dataset", "export", "merged", "--out", "files")
    depthcue("dataset", "import", "folder", "files", "again")
    assert numbers("again") == blocks(train=(0, 28), test=(30, 40))
    assert whole.find_overlap(open_dataset("again").frames("test"))


def test_a_camera_that_returns_is_not_scored_on_what_it_saw(save, load, recording):
    files = recording("train", range(100))
    files |= {f"train/rgb/{95 + k}.png": files[f"train/rgb/{k}.png"] for k in range(5)}
    dataset = load(save(files), depth_scale=1000)
    assert numbers(dataset.location) == blocks(train=(0, 85), val=(90, 95))


@given(st.lists(st.booleans(), min_size=5, max_size=60).filter(lambda x: 0 < 2 * sum(x) < len(x)))
def test_sequences_that_take_turns_share_one_timeline(turns):
    own = {name: np.flatnonzero(np.equal(turns, name == "a")) for name in "ab"}
    lines = timelines_of({k: [f"2024/cam7/{n}_v2" for n in rows] for k, rows in own.items()})
    assert all(np.array_equal(lines[name].moments, own[name]) for name in own)
