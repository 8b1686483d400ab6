"""Every command from start to end, and the public functions, on frames that nothing was tuned to.

The data sets are NYU's frames, shifted a little for each repeat. The commands run in order.
"""

import subprocess
import sys
from itertools import cycle

import numpy as np
import pytest
from PIL import Image

from depthcue.core.images import read_rgb, resize
from depthcue.cues import load_cue
from depthcue.datasets import open_dataset
from depthcue.evaluation import score
from depthcue.models import load_model

SMALL, LARGE = 10, 400
ON_DATA_SETS = [
    "dataset import folder frames set --depth-scale 1000 --fov 63",
    "dataset info set",
    "dataset show set",
    "dataset split set --subsets 50",
    "dataset verify set",
    "dataset merge set --out merged",
    "dataset export set --out exported",
    "cues extract set --cues LB",
    "cues score set",
    "train set --out run --steps 10 --set snapshot_every=10",
    "evaluate run set --save a.json",
    "evaluate --predictions frames/test/depth set --depth-scale 1000",
    "compare a.json a.json",
    "predict run frames/test/rgb --out predicted",
]
ONCE = [
    "--help",
    "cues list",
    "doctor",
    "capture plan plan.toml",
    "capture check",
    "export run --onnx depth.onnx",
    "dataset import vkitti2 VKITTI virtual",
    "cues extract virtual --cues RFO",
    "cues fit stego virtual --steps 10",
    "cues fit live virtual --steps 10",
    "pretrain virtual --out encoder --model bts --steps 10",
    "experiment run thesis-1a set --dry-run",
]
ON_PHOTOS = ["cues show {}.jpg --out {}.png --cues RFOLB", "predict run {}.jpg --out {}"]
PHOTOS = {"640x480": (480, 640), "4000x3000": (3000, 4000)}


@pytest.fixture(scope="module")
def folders(sample_data, tmp_path_factory):
    images = sorted((sample_data / "nyu/densedepth/nyu2_test").glob("*_colors.png"))
    made = {count: tmp_path_factory.mktemp("commands") for count in (SMALL, LARGE)}
    for count, folder in made.items():
        for number, image in zip(range(count), cycle(images)):
            split = "test" if number % 5 == 4 else "train"
            depth = image.with_name(image.name.replace("colors", "depth"))
            for kind, source in ("rgb", image), ("depth", depth):
                (place := folder / "frames" / split / kind).mkdir(parents=True, exist_ok=True)
                pixels = np.roll(Image.open(source), number // len(images), axis=1)
                Image.fromarray(pixels).save(place / f"{number}.png", compress_level=1)
    for name, size in PHOTOS.items():
        Image.fromarray(resize(read_rgb(images[0]), size)).save(made[SMALL] / f"{name}.jpg")
    (made[SMALL] / "VKITTI").symlink_to(sample_data / "vkitti2")
    return made


def time_command(benchmark, command, folder):
    words = [sys.executable, "-I", "-m", "depthcue.cli", *command.split()]
    done = benchmark.pedantic(subprocess.run, (words,), {"cwd": folder, "capture_output": True})
    assert done.returncode == 0, done.stderr


def place(benchmark, row, column):
    benchmark.extra_info.update(row=f"`{row}`", column=column)


@pytest.mark.parametrize("frames", [SMALL, LARGE])
@pytest.mark.parametrize("command", ON_DATA_SETS)
def test_on_data_sets(benchmark, folders, command, frames):
    place(benchmark, command, f"{frames} frames")
    time_command(benchmark, command, folders[frames])


@pytest.mark.parametrize("command", ONCE)
def test_once(benchmark, folders, command):
    place(benchmark, command, "Time")
    time_command(benchmark, command, folders[SMALL])


@pytest.mark.parametrize("size", PHOTOS)
@pytest.mark.parametrize("command", ON_PHOTOS)
def test_on_photos(benchmark, folders, command, size):
    place(benchmark, command.format("photo", "out"), size)
    time_command(benchmark, command.format(size, size), folders[SMALL])


@pytest.mark.parametrize("size", PHOTOS)
@pytest.mark.parametrize("letter", "RFOLB")
def test_a_cue(benchmark, folders, letter, size):
    place(benchmark, f'load_cue("{letter}", ...)(rgb)', size)
    cue = load_cue(letter, folders[SMALL] / "virtual" if letter == "R" else None)
    rgb = read_rgb(folders[SMALL] / f"{size}.jpg")
    assert benchmark.pedantic(cue, (rgb,), warmup_rounds=1).shape[:2] == PHOTOS[size]


@pytest.mark.parametrize("size", PHOTOS)
def test_predict(benchmark, folders, size):
    place(benchmark, "load_model(...).predict(rgb)", size)
    model, rgb = load_model(folders[SMALL] / "run"), read_rgb(folders[SMALL] / f"{size}.jpg")
    assert benchmark.pedantic(model.predict, (rgb,), rounds=3).shape == PHOTOS[size]


@pytest.mark.parametrize("frames", [SMALL, LARGE])
def test_reading_and_scoring(benchmark, folders, frames):
    place(benchmark, "open_dataset, then score of every frame", f"{frames} frames")

    def read_and_score():
        depths = [frame.depth for frame in open_dataset(folders[frames] / "set").frames()]
        return score(depths, depths, protocol="nyu")

    assert benchmark.pedantic(read_and_score, rounds=3)["delta1"] == 1
