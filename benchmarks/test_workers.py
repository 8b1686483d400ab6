"""What dask adds and costs, for L and B on 2,000 frames of a third of KITTI's width."""

import shutil

import numpy as np
import psutil
import pytest
from distributed import LocalCluster

from depthcue.core.cluster import Cluster
from depthcue.core.images import resize
from depthcue.cues import extract_cues
from depthcue.datasets.frames import SequenceInfo
from depthcue.datasets.writer import write_dataset

FRAMES, SIZE = 2000, (125, 414)
SCALING = "L and B on two workers (peer: one worker)"
SCHEDULING = "L and B on one worker (peer: no dask)"


@pytest.fixture(scope="module")
def _frames(kitti_frames, tmp_path_factory):
    location, images = (
        tmp_path_factory.mktemp("frames"),
        np.stack([resize(rgb, SIZE) for rgb in kitti_frames]),
    )
    with write_dataset(location) as writer:
        info = SequenceInfo("drive", "drive", SIZE, "kitti", depth_type=None)
        table = writer.add_sequence(info, [str(row) for row in range(FRAMES)])
        for shard in range(table.shards):
            table.write_shard(
                shard, {"rgb": images.take(table.shard_rows(shard), axis=0, mode="wrap")}
            )
        writer.publish(["drive"])
    return location


@pytest.fixture
def frames(_frames):
    shutil.rmtree(_frames / "cues", ignore_errors=True)
    return _frames


def time_on_workers(benchmark, frames, workers):
    """On a cluster that is running, and whose workers have imported what they need."""
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=workers, **options) as cluster, cluster.get_client() as client:
        client.run(
            lambda: __import__("depthcue.cues").cues.load_cue("B")(np.zeros((*SIZE, 3), "u1"))
        )
        worker, memory = psutil.Process(cluster.workers[0].pid), []
        watch = lambda _: memory.append(worker.memory_info().rss / 1e6)  # noqa: E731
        benchmark.pedantic(extract_cues, (frames, "LB", Cluster(cluster.scheduler_address), watch))
    benchmark.extra_info["a worker's MB after 200 and 2,000 frames"] = (
        f"{memory[7]:.0f}, {memory[-1]:.0f}"
    )


def test_peer_without_dask(benchmark, frames, one_thread):
    benchmark.group = SCHEDULING
    benchmark.pedantic(extract_cues, (frames, "LB", Cluster(workers=1)))


def test_one_worker(benchmark, frames):
    benchmark.group = SCHEDULING
    time_on_workers(benchmark, frames, 1)


def test_peer_one_worker(benchmark, frames):
    benchmark.group = SCALING
    time_on_workers(benchmark, frames, 1)


def test_two_workers(benchmark, frames):
    benchmark.group = SCALING
    time_on_workers(benchmark, frames, 2)
