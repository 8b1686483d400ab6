import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from depthcue.core.images import read_unchanged
from depthcue.datasets import open_dataset


def contents(location, split=None):
    return [
        (f.id, replace(f.sequence.info, origin={}), *map(np.ndarray.tobytes, map(np.array, arrays)))
        for f in open_dataset(location).frames(split)
        for arrays in [(f.rgb, f.depth, 0 if f.pose is None else f.pose)]
    ]


def test_a_capture_comes_back_whole(depthcue, city):
    for split in "test", "train":
        assert depthcue("dataset", "export", city, "--out", "files", "--split", split).code == 0
    assert depthcue("dataset", "import", "folder", "files", "again", "--depth-scale=1000").code == 0
    assert np.isinf(open_dataset("again").frames()[0].depth).any()
    for split in "train", "test":
        assert contents("again", split) == contents(city, split) != []

    listed = "--depth=files/depth", "--list=files/train_files_with_gt.txt"
    assert depthcue("dataset", "import", "folder", "files/raw", "part", *listed).code == 0
    assert open_dataset("part").splits == ["train"] and contents("part") == contents(city, "train")
    Path("files/frames.json").unlink()
    assert "export` again" in depthcue("dataset", "import", "folder", "files", "third").err


@pytest.mark.parametrize(
    ("depth", "scale", "units"),
    [
        (lambda each: each.millimetres, 1000, 256),
        (lambda each: each.depth * 150, 1, 10),
        (lambda each: each.depth / 100, 1, 1e6),
    ],
)
def test_depth_is_exact_and_the_unit_suits_it(depthcue, save, load, recording, depth, scale, units):
    dataset = load(save(recording("a", [0], depth)), depth_scale=scale)
    said = depthcue("dataset", "export", dataset.location, "--out", "files").err
    assert f"{units:g} units per metre" in said
    assert json.loads(Path("files/frames.json").read_text())["units_per_metre"] == units
    (png,) = Path("files/depth").rglob("*.png")
    assert np.allclose(read_unchanged(png), dataset.frames()[0].depth * units, rtol=0, atol=0.51)
    depthcue("dataset", "import", "folder", shutil.move("files", "moved"), "again")
    assert contents("again") == contents(dataset.location)
