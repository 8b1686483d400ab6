import shutil

import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.core.tensor_files import read_tensors, write_tensors
from depthcue.models import load_model


@pytest.mark.parametrize("size", [(40, 96), (1, 1), (7, 31), (900, 301)])
def test_a_run_alone_gives_metres_at_any_size(trained, tmp_path, size):
    model = load_model(shutil.copytree(trained.run, tmp_path / "moved"))
    rgb = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    depth = model.predict(rgb[:, ::-1])
    assert depth.shape == size and depth.dtype == np.float32
    assert depth.min() > 0 and depth.max() <= 256


def test_an_image_of_floats_is_refused(trained):
    with pytest.raises(DepthcueError, match="uint8"):
        load_model(trained.run).predict(np.ones((40, 96, 3)))


def test_runs_that_cannot_be_opened_say_why(trained, tmp_path):
    run = shutil.copytree(trained.run, tmp_path / "run")
    file = run / "model.safetensors"
    tensors, data = read_tensors(file)

    write_tensors(file, tensors, data | {"format_version": 99})
    with pytest.raises(DepthcueError, match="format version 99"):
        load_model(run)
    write_tensors(file, tensors | {"cue.R.mean": tensors["cue.R.mean"] + 1}, data)
    with pytest.raises(DepthcueError, match="fingerprint"):
        load_model(run)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(DepthcueError, match="damaged"):
        load_model(run)
    file.unlink()
    (run / "checkpoint.safetensors").unlink()
    with pytest.raises(DepthcueError, match="not finished"):
        load_model(run)
    with pytest.raises(DepthcueError, match="no run"):
        load_model(tmp_path / "typo")
