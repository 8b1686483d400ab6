"""What a user can do when held-out frames look like training frames."""

import pytest

from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset
from depthcue.datasets.leaks import learn_from
from depthcue.datasets.splitting.make_splits import make_splits


def ids(split, location="set"):
    return [each.id for each in open_dataset(location).frames(split)]


def test_an_import_drops_copies_only_when_asked(depthcue, save, recording):
    files = recording("train", [0, 5]) | recording("val", [2, 5]) | recording("test", [1, 2, 5])
    command = "dataset", "import", "folder", save(files), "set", "--depth-scale=1000", "--workers=1"
    refused = depthcue(*command)
    assert refused.code == 1 and "--drop-copies" in refused.err
    assert "2 frames are left out of test" in depthcue(*command, "--drop-copies").err
    assert [len(ids("train")), *ids("val"), *ids("test")] == [
        2,
        "mine/val/rgb/2",
        "mine/test/rgb/1",
    ]


def test_a_split_that_holds_only_copies_goes(save, load, recording):
    files = recording("train/a", [0, 3]) | recording("train/b", [2, 3])
    del files["train/b/depth/2.png"]
    dataset = load(save(files), depth_scale=1000)
    scene = next(each for each in dataset.frames().scenes if each.startswith("b"))
    with pytest.raises(DepthcueError, match="would share an image"):
        make_splits(dataset.location, hold_out={"val": scene})
    make_splits(dataset.location, hold_out={"val": scene}, drop_copies=True)
    assert open_dataset(dataset.location).splits == ["train"]


def test_a_fixed_camera_is_divided_only_on_its_users_word(depthcue, save, load, recording):
    image, depth = recording("a", [0]).values()
    root = save(
        {f"{k}_{n}.png": v for k in range(40) for n, v in [("rgb", image), ("depth", depth)]}
    )
    plain = load(root, depth_scale=1000)
    with pytest.raises(DepthcueError, match="--allow-alike"):
        make_splits(plain.location, hold_out={"test": "25%"})
    options = "--depth-scale=1000", "--workers=1", "--allow-alike"
    depthcue("dataset", "import", "folder", root, "alike", *options)
    make_splits("alike", hold_out={"test": "25%"})
    train, test = map(open_dataset("alike").frames, ("train", "test"))
    assert (len(train), len(test)) == (28, 10)
    seen = learn_from(train, {"test": test})
    other = load(save({"b/0_rgb.png": image[::-1], "b/1_rgb.png": image}) / "b")
    assert "is a copy" in seen.find_overlap(other.frames().group_by(lambda i: i.scene[0])["b"])
