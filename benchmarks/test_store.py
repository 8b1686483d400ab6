"""Reading frames against decoding KITTI's PNGs, and how costs grow with a data set."""

import tracemalloc
from itertools import cycle

import cv2
import numpy as np
import pytest

from depthcue.datasets import open_dataset
from depthcue.datasets.frames import SequenceInfo
from depthcue.datasets.splitting.splits import Split
from depthcue.datasets.writer import write_dataset
from depthcue.training import make_recipe, train
from depthcue.workflows.describe import describe_dataset

READS = "random read of RGB and depth, one thread (peer: OpenCV on the PNGs)"


def test_peer_read(benchmark, kitti_pairs, one_thread):
    benchmark.group = READS
    pairs = cycle(kitti_pairs.items())

    def read():
        image, depth = next(pairs)
        return cv2.imread(image, cv2.IMREAD_COLOR_RGB), cv2.imread(
            depth, cv2.IMREAD_UNCHANGED
        ) / np.float32(256)

    benchmark.pedantic(read, rounds=150, warmup_rounds=15)


def test_read(benchmark, kitti_pairs, import_frames, one_thread):
    benchmark.group = READS
    frames = open_dataset(import_frames(list(kitti_pairs))).frames()
    order = cycle(np.random.default_rng(0).permutation(len(frames)))
    benchmark.pedantic(
        lambda: ((frame := frames[next(order)]).rgb, frame.depth), rounds=150, warmup_rounds=15
    )
    stored = sum(sequence.table.stored_bytes() for sequence in frames.sequences)
    files = sum(path.stat().st_size for pair in kitti_pairs.items() for path in pair)
    benchmark.extra_info["size over the PNGs'"] = f"{stored / files:.2f}x"


@pytest.fixture(scope="module", params=[11_000, 114_000])
def large(request, tmp_path_factory):
    """70 sequences of tiny frames. One is written, and its files stand in for the others' too."""
    location, rows = tmp_path_factory.mktemp("large"), request.param // 70
    with write_dataset(location) as writer:
        tables = {
            name: writer.add_sequence(
                SequenceInfo(name, name, (16, 16), "capture"), [f"{name}/{k}" for k in range(rows)]
            )
            for name in (f"pass{number}" for number in range(70))
        }
        first, *others = tables.values()
        for shard in range(first.shards):
            first.write_shard(
                shard, {name: zeros + 99 for name, zeros in first.empty_shard(shard).items()}
            )
            for other in others:
                first.copy_shard(shard, other)
        writer.publish(tables, {"train": Split(dict.fromkeys(tables, range(rows)))})
    return location, request.param


@pytest.mark.parametrize("job", ["open", "info", "train"])
def test_growth(benchmark, large, job, tmp_path_factory):
    location, count = large
    recipe = make_recipe("pix2pix", "small", {"steps": 1, "width": 2})
    run = {
        "open": lambda: open_dataset(location).frames("train")[-1].rgb,
        "info": lambda: describe_dataset(location),
        "train": lambda: train(location, tmp_path_factory.mktemp("run"), recipe),
    }[job]
    benchmark.group = f"{job}, {count:,} frames in 70 sequences"
    benchmark.pedantic(run, rounds=3, warmup_rounds=1)
    tracemalloc.start()
    run()
    benchmark.extra_info["peak MB"] = round(tracemalloc.get_traced_memory()[1] / 1e6, 1)
    tracemalloc.stop()
