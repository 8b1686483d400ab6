import json
import re
import subprocess
import sys
import threading

import pytest
from s3fs import S3FileSystem


@pytest.fixture
def bucket(monkeypatch):
    """On an S3 server in a process of its own."""
    command = [sys.executable, "-I", "-m", "moto.server", "-H", "127.0.0.1", "-p", "0"]
    start = {"stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **start) as server:
        try:
            url = next(m[0] for line in server.stderr if (m := re.search(r"http://[\d.:]+", line)))
            threading.Thread(target=server.stderr.read, daemon=True).start()  # or its log blocks it
            settings = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
            for name, value in {**settings, "EC2_METADATA_DISABLED": "true"}.items():
                monkeypatch.setenv(f"AWS_{name}", value)
            S3FileSystem.clear_instance_cache()  # they remember an earlier server
            S3FileSystem().mkdir("frames")
            yield "s3://frames"
        finally:
            server.kill()


def test_import_extraction_and_training_in_a_bucket(depthcue, bucket, kitti_tree, tmp_path):
    raw, scores = kitti_tree(tmp_path / "raw", {1: 3, 2: 2}), []
    for run, dataset in ("remote", f"{bucket}/set.zarr"), ("local", "set.zarr"):
        for command in [
            ("dataset", "import", "kitti", raw, dataset),
            ("cues", "extract", dataset, "--cues", "B", "--workers", 2 if run == "remote" else 1),
            ("dataset", "verify", dataset),
            ("train", dataset, "--out", run, "--inputs", "IB", "--steps", 3, "--recipe", "small"),
            ("evaluate", run, dataset, "--json"),
        ]:
            done = depthcue(*command)
            assert done.code == 0, done.err
        scores.append(json.loads(done.out)["abs_rel"])
    assert scores[0] == scores[1]


def test_a_bucket_that_is_not_there(depthcue, bucket):
    assert "no depthcue data set" in depthcue("dataset", "info", f"{bucket}-typo/set.zarr").err
