"""A job that is stopped from outside ends in a line that says how to resume."""

import logging
import os
import signal
import subprocess
import sys
import time

import pytest

from depthcue.core.cluster import Cluster, run_shards
from depthcue.core.errors import DepthcueError

SLOW_CUE = """
import pathlib, time
import numpy as np
from dataclasses import dataclass
from depthcue.cues import Cue

@dataclass(frozen=True)
class Slow(Cue):
    letter, channels = "X", 1

    def encode(self, rgb):
        if rgb.any():
            pathlib.Path("begun").touch()
            time.sleep(0.02)
        return {"x": np.zeros((1, 1, 1), np.float32)}

    def decode(self, stored, size):
        return stored["x"]
"""

# It has no workers, and dies as soon as it has tasks.
SCHEDULER = """
import os, time
from distributed import LocalCluster

options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
local = LocalCluster(n_workers=0, protocol="tcp", **options)
print(local.scheduler_address, flush=True)
deadline = time.monotonic() + 60
while not local.scheduler.tasks and time.monotonic() < deadline:
    time.sleep(0.02)
os._exit(1)
"""


@pytest.mark.skipif(os.name != "posix", reason="Ctrl-C is sent to a group of processes")
def test_ctrl_c_on_local_workers(streets, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_CUE)
    command = "cues", "extract", streets, "--cues", "slow.py:Slow", "--workers", "2"
    with subprocess.Popen(
        [sys.executable, "-m", "depthcue.cli", *command],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as on a terminal
    ) as job:
        while job.poll() is None and not (tmp_path / "begun").exists():
            time.sleep(0.02)
        assert job.poll() is None, job.stderr.read()
        os.killpg(job.pid, signal.SIGINT)
        said = job.communicate(timeout=60)[1]
    assert job.returncode == 130 and "Traceback" not in said, said
    assert said.splitlines()[-1].startswith("Stopped. Run the same command again"), said


def test_ctrl_c_in_a_job_without_workers(depthcue, streets, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("depthcue.datasets.table.Table.read", interrupt)
    done = depthcue("train", streets, "--model", "pix2pix", "--out", "run")
    assert done.code == 130 and done.err.splitlines()[-1].startswith("Stopped. Run the same")


def test_a_scheduler_that_is_killed(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    with subprocess.Popen([sys.executable, "-c", SCHEDULER], stdout=subprocess.PIPE) as scheduler:
        cluster = Cluster(scheduler.stdout.readline().decode().strip())
        with pytest.raises(DepthcueError, match=r"(?s)has stopped.*again to resume"):
            run_shards(int, [1, 2], title="", frames=2, cluster=cluster, report=lambda _: None)
    assert caplog.text == ""
