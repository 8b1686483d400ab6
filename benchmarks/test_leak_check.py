"""What the leak check costs at 100,000 frames, and how far copies lie from other pictures."""

import json
import tracemalloc
from itertools import islice

import cv2
import numpy as np
import pytest

from depthcue.capture import city_plan, record
from depthcue.capture.presets import street_plan
from depthcue.core.images import read_rgb
from depthcue.datasets import Frames, open_dataset
from depthcue.datasets.fingerprints import (
    MAX_HAMMING_DISTANCE,
    find_duplicate,
    hamming_distance,
    image_fingerprint,
    mirror_fingerprints,
)
from depthcue.datasets.frames import SequenceInfo
from depthcue.datasets.leaks import UsedFrames
from depthcue.datasets.writer import write_dataset


@pytest.fixture(autouse=True)
def _own_row(benchmark, request):
    benchmark.group = f"Leak check: {request.node.name.removeprefix('test_')}"


def shrunk(factor, method):
    return lambda rgb: cv2.resize(rgb, None, fx=factor, fy=factor, interpolation=method)


def as_jpeg(quality):
    options = [cv2.IMWRITE_JPEG_QUALITY, quality]
    return lambda rgb: cv2.imdecode(cv2.imencode(".jpg", rgb, options)[1], cv2.IMREAD_COLOR)


CHANGES = {
    "JPEG 75": as_jpeg(75),
    "JPEG 30": as_jpeg(30),
    "half": shrunk(0.5, cv2.INTER_AREA),
    "half, nearest": shrunk(0.5, cv2.INTER_NEAREST),
    "quarter, bilinear, JPEG 75": lambda rgb: as_jpeg(75)(shrunk(0.25, cv2.INTER_LINEAR)(rgb)),
    "224x224": lambda rgb: cv2.resize(rgb, (224, 224)),
    "mirrored, JPEG 75": lambda rgb: as_jpeg(75)(cv2.flip(rgb, 1)),
}


def distance(known, fingerprint):
    """In bits, to the picture or to its mirror image, whichever is nearer."""
    both = fingerprint, mirror_fingerprints(fingerprint)
    return min(hamming_distance(known, each).min() for each in both)


def fingerprints_of(paths):
    return np.array([image_fingerprint(read_rgb(path)) for path in paths])


def margins(pictures, train, test):
    """How many of the pictures' copies are found, and the nearest pair across the splits."""
    bits = {name: [] for name in CHANGES}
    for rgb in pictures:
        original = image_fingerprint(rgb)
        for name, change in CHANGES.items():
            bits[name].append(distance(original, image_fingerprint(change(rgb))))
    notes = {
        name: f"median {np.median(each):.0f}, most {max(each)}, "
        f"{np.mean(np.less_equal(each, MAX_HAMMING_DISTANCE)):.1%} of {len(each)} found"
        for name, each in bits.items()
    }
    known = train[train.any(axis=1)]
    nearest = min(distance(known, each) for each in test if each.any())
    blank = sum(int((~each.any(axis=1)).sum()) for each in (train, test))
    return notes | {"nearest pair": f"{nearest} of {len(train)} x {len(test)}; {blank} blank"}


def test_margins_on_nyu(benchmark, sample_data):
    paths = [sorted(sample_data.glob(f"nyu_unscaled/{k}/*/*.jpg")) for k in ("train", "test")]
    train, test = map(fingerprints_of, paths)
    assert benchmark(find_duplicate, train, test) is None
    others = fingerprints_of(sample_data.glob("nyu/densedepth/nyu2_test/*_colors.png"))
    bits = [hamming_distance(test, each).min() for each in others]
    benchmark.extra_info["DenseDepth's copies"] = f"most {max(bits)} of {len(bits)}"
    benchmark.extra_info |= margins(map(read_rgb, paths[0][::4]), train, test)


def test_margins_on_kitti(benchmark, sample_data):
    """One drive, against frames of other drives and of the object benchmark."""
    drive = sorted(sample_data.glob("kitti/raw_jpg/*/*/image_02/data/*"))
    others = [*sample_data.glob("kitti_object/*/image_2/*")]
    others += [
        p for p in sample_data.glob("kitti/raw/*/*/image_02/data/*") if "_0001_" not in str(p)
    ]
    train, test = fingerprints_of(drive), fingerprints_of(others)
    assert benchmark(find_duplicate, train, test) is None
    benchmark.extra_info |= margins(map(read_rgb, drive + others), train, test)


@pytest.mark.parametrize("plan", [city_plan, street_plan])
def test_margins_on_a_capture(benchmark, plan, tmp_path):
    record(plan(), tmp_path)
    dataset = open_dataset(tmp_path)
    train, *others = (dataset.frames(split) for split in ("train", "val", "test"))
    held_out = np.concatenate([each.fingerprints for each in others])
    assert benchmark(find_duplicate, train.fingerprints, held_out) is None
    pictures = (frame.rgb for frame in islice(train, 0, None, 4))
    benchmark.extra_info |= margins(pictures, train.fingerprints, held_out)


def test_one_fingerprint(benchmark, sample_data, one_thread):
    benchmark(image_fingerprint, read_rgb(min(sample_data.glob("nyu_unscaled/train/*/*.jpg"))))


@pytest.fixture(scope="module")
def views(sample_data):
    """Fingerprints of 100,000 training and 20,000 test frames, each a random crop of NYU's.

    With many views of each room they cluster, as the frames of videos do.
    """
    random = np.random.default_rng(0)

    def of(split, count):
        paths = sorted(sample_data.glob(f"nyu_unscaled/{split}/*/*.jpg"))
        pictures = [shrunk(0.25, cv2.INTER_AREA)(read_rgb(path)) for path in paths]
        cuts = random.integers(4, size=(count, 4)) * 4
        chosen = (pictures[k * len(pictures) // count] for k in range(count))
        crops = (
            rgb[top : 120 - bottom, left : 160 - right]
            for rgb, (top, bottom, left, right) in zip(chosen, cuts, strict=True)
        )
        return np.array([*map(image_fingerprint, crops)])

    return of("train", 100_000), of("test", 20_000)


@pytest.mark.parametrize("step", [10, 1], ids=["10,000", "100,000"])
def test_search(benchmark, views, step):
    train, test = (each[::step].copy() for each in views)
    assert benchmark.pedantic(find_duplicate, (train, test), rounds=3) is None
    tracemalloc.start()
    find_duplicate(train, test)
    benchmark.extra_info["peak MB"] = round(tracemalloc.get_traced_memory()[1] / 1e6)
    tracemalloc.stop()
    places = {(f"scene {k}", ""): each for k, each in enumerate(np.split(train, 100))}
    saved = json.dumps(UsedFrames(pictures=places).to_plain())
    benchmark.extra_info["MB in a run"] = round(len(saved) / 1e6, 2)


def test_reading_100_000_fingerprints(benchmark, tmp_path):
    """One sequence of 1,000 frames is opened 100 times."""
    with write_dataset(tmp_path) as writer:
        table = writer.add_sequence(SequenceInfo("a", "a", (24, 32), "folder"), ["a"] * 1000)
        for shard in range(table.shards):
            table.write_shard(shard, table.empty_shard(shard))
        writer.publish(["a"])

    def read():
        return Frames.union(open_dataset(tmp_path).frames() for _ in range(100)).fingerprints

    assert len(benchmark.pedantic(read, rounds=3)) == 100_000
