"""A job that is stopped from outside ends in a line that says how to resume."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from distributed import LocalCluster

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


def test_a_scheduler_that_stops():
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False}
    with LocalCluster(n_workers=0, protocol="tcp", **options) as local:

        def stop_once_it_has_tasks():
            while not local.scheduler.tasks:
                time.sleep(0.02)
            local.close()

        (stopping := threading.Thread(target=stop_once_it_has_tasks, daemon=True)).start()
        cluster = Cluster(local.scheduler_address)
        with pytest.raises(DepthcueError, match=r"(?s)has stopped.*again to resume"):
            run_shards(int, [1, 2], title="", frames=2, cluster=cluster, report=lambda _: None)
        stopping.join()
