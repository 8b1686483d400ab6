import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from distributed import LocalCluster

from depthcue.cues import load_cue
from depthcue.cues.catalogue import PLUGINS
from depthcue.cues.storage import CueReader
from depthcue.datasets import open_dataset

SOURCE = """
import os, time
import numpy as np
from depthcue.cues import Cue

class Mean(Cue):
    letter, channels = "M", 1

    def encode(self, rgb):
        {before}
        return {{"mean": np.float32([rgb.mean() + {offset}])}}

    def decode(self, stored, size):
        return stored["mean"].reshape(1, 1, 1)
"""


@pytest.fixture(autouse=True)
def forget_plugins():
    yield
    PLUGINS.clear()


def write_cue(before="pass", offset=0):
    Path("mine.py").write_text(SOURCE.format(before=before, offset=offset))


def offsets(location):
    dataset = open_dataset(location)
    stored = CueReader(dataset, [load_cue("M", location)], dataset.frames())
    return {
        round(float(stored(frame)[0]["mean"][0] - frame.rgb.mean())) for frame in dataset.frames()
    }


def test_a_cue_reaches_the_workers_and_is_extracted_again_when_it_changes(depthcue, streets):
    for offset, workers in (1, 2), (2, 1):
        write_cue(offset=offset)
        done = depthcue(
            "cues", "extract", streets, "--cues", "N,mine.py:Mean", "--workers", workers
        )
        assert "116 were computed" in done.err and offsets(streets) == {offset}


def test_a_run_never_loads_it_unasked(depthcue, streets):
    write_cue()
    depthcue("cues", "extract", streets, "--cues", "mine.py:Mean", "--workers", 1)
    depthcue(
        "train",
        streets,
        "--out",
        "run",
        "--inputs",
        "I,mine.py:Mean",
        "--steps",
        1,
        "--recipe",
        "small",
    )
    PLUGINS.clear()
    assert depthcue("dataset", "info", streets).code == 0
    assert "--plugin" in depthcue("evaluate", "run", streets).err and not PLUGINS
    assert depthcue("evaluate", "run", streets, "--plugin", "mine.py:Mean").code == 0
    write_cue(offset=1)
    assert "file as it was" in depthcue("evaluate", "run", streets, "--plugin", "mine.py:Mean").err


def test_one_bad_frame_names_itself_and_the_other_shards_are_kept(depthcue, streets):
    bad = open_dataset(streets).frames()[34]
    write_cue(before=f"assert int(rgb.sum()) != {bad.rgb.sum()}")
    assert (
        f"fails on frame {bad.id}"
        in depthcue("cues", "extract", streets, "--cues", "mine.py:Mean", "--workers", 1).err
    )
    assert len(list(streets.glob("cues/M/*/frames/*/status/c.*"))) == 6


def test_killing_a_worker_and_the_client_loses_nothing(depthcue, streets):
    write_cue(before="time.sleep(0.03)", offset=3)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}

    def wait_for_shards(count):
        deadline = time.monotonic() + 90
        while len(list(streets.glob("cues/M/*/frames/*/status/c.?"))) < count:
            assert time.monotonic() < deadline
            time.sleep(0.01)

    with LocalCluster(n_workers=2, **options) as cluster:
        command = [
            "cues",
            "extract",
            streets,
            "--cues",
            "mine.py:Mean",
            "--scheduler",
            cluster.scheduler_address,
        ]
        with subprocess.Popen([sys.executable, "-m", "depthcue.cli", *command]) as client:
            wait_for_shards(1)
            os.kill(cluster.workers[0].pid, 9)
            wait_for_shards(3)
            client.kill()
        done = depthcue(*command)
    assert done.code == 0 and "; 0 were" not in done.err and offsets(streets) == {3}
    assert depthcue("dataset", "verify", streets).code == 0
