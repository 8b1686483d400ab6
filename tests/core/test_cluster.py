import os
import platform
import subprocess
import sys

import pytest
import torch

from depthcue.core.cluster import Cluster, _gpus_for, run_shards, task_device
from depthcue.core.errors import DepthcueError
from depthcue.core.memory import keep_freed_memory
from depthcue.core.progress import silent


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.delenv("DEPTHCUE_DEVICE", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,7")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)


@pytest.mark.parametrize(
    ("device", "default", "gpus"),
    [
        (None, "", ["4", "7"]),
        ("cuda", "", ["4", "7"]),
        ("cuda:1", "", ["7"]),
        ("cpu", "", []),
        ("mps", "", []),
        (None, "cuda:1", ["7"]),
        (None, "cpu", []),
        ("cuda:0", "cpu", ["4"]),
    ],
)
def test_the_device_decides_which_gpus_workers_get(two_gpus, monkeypatch, device, default, gpus):
    monkeypatch.setenv("DEPTHCUE_DEVICE", default)
    assert _gpus_for(device) == gpus


def test_a_gpu_that_is_not_there(two_gpus):
    with pytest.raises(DepthcueError, match="no device 'cuda:2'"):
        _gpus_for("cuda:2")


@pytest.mark.parametrize(
    ("cluster", "seen"),
    [
        (Cluster(), {"4 cuda", "7 cuda"}),
        (Cluster(device="cuda:1"), {"7 cuda"}),
        (Cluster(workers=1, device="cuda:1"), {"4,7 cuda:1"}),
    ],
)
def test_a_task_names_its_device_as_its_process_sees_it(two_gpus, tmp_path, cluster, seen):
    def note(task):
        gpus = os.environ["CUDA_VISIBLE_DEVICES"]
        (tmp_path / str(task)).write_text(f"{gpus} {task_device(cluster.device)}")
        assert cluster.workers == 1 or keep_freed_memory.cache_info().currsize
        return 1

    options = {"title": "", "frames": 999, "report": silent, "runs_networks": True}
    run_shards(note, range(8), cluster=cluster, **options)
    assert {path.read_text() for path in tmp_path.iterdir()} == seen


def test_the_command_line_tunes_the_allocator_and_the_library_does_not(tmp_path):
    script = """
import atexit, sys
from depthcue.cli.main import main
from depthcue.core import cluster, memory, pretrained, progress
tuned = lambda: print(memory.keep_freed_memory.cache_info().currsize, file=sys.stderr)
pretrained.load_once(int)()
cluster.run_shards(int, [1], title="", frames=1, cluster=cluster.AUTOMATIC, report=progress.silent)
tuned()
atexit.register(tuned)
main()
"""
    command = [sys.executable, "-c", script, "--help"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr.split() == ["0", "1"]


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it tunes glibc's allocator")
def test_memory_that_was_kept_for_reuse_can_be_given_back():
    program = """
import psutil
from depthcue.core import memory

memory.keep_freed_memory()
megabytes = lambda: print(psutil.Process().memory_info().rss // 10**6)
large, lasting = b"x" * 200 * 10**6, b"y" * 10**6
del large
megabytes(), memory.release_freed_memory(), megabytes()
"""
    kept, released = map(int, subprocess.check_output([sys.executable, "-c", program]).split())
    assert kept - released > 190
