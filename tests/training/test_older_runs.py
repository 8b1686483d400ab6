"""A run that was begun before a setting existed keeps the behaviour of that time."""

import json
from pathlib import Path

import numpy as np
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.core.tensor_files import read_tensors, write_tensors
from depthcue.cues import extract_cues
from depthcue.datasets import open_dataset
from depthcue.models import load_model
from depthcue.training import train
from depthcue.workflows.calibration import calibrate

FORMER = {"swin_pads_first": False, "centred_code": True, "cycle_momentum": True}


def without_newer_settings(data):
    if not isinstance(data, dict):
        return data
    return {key: without_newer_settings(each) for key, each in data.items() if key not in FORMER}


def test_an_older_binsformer_predicts_and_goes_on_as_it_began(streets, small_recipe, tmp_path):
    recipe = small_recipe("binsformer", steps=1, batch_size=2, keep="last", snapshot_every=9)
    run = tmp_path / "run"
    train(streets, run, recipe.with_settings(FORMER), device="cpu")
    rgb = open_dataset(streets).frames()[0].rgb
    then = load_model(run).predict(rgb)
    settings = json.loads((run / "run.json").read_text())
    (run / "run.json").write_text(json.dumps(without_newer_settings(settings)))
    for file in run.glob("*.safetensors"):
        tensors, data = read_tensors(file)
        write_tensors(file, tensors, without_newer_settings(data))

    assert np.array_equal(load_model(run).predict(rgb), then)
    for steps in 2, 3:
        assert (
            train(streets, run, recipe.with_settings({"steps": steps}), device="cpu").steps == steps
        )
    architecture = load_model(run).architecture
    assert (architecture.swin_pads_first, architecture.centred_code) == (False, True)
    with pytest.raises(DepthcueError, match="centred_code True, not False"):
        train(streets, run, recipe.with_settings({"steps": 3, "centred_code": False}), device="cpu")


def test_a_run_without_cue_limits_is_calibrated_and_fine_tuned_without_them(
    streets, small_recipe, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    extract_cues(streets, "L")
    train(streets, "old", recipe := small_recipe("pix2pix", steps=1), "IL")
    tensors, data = read_tensors(file := Path("old/model.safetensors"))
    (limits,) = (key for key in tensors if key.endswith("limits"))
    calibrate("old", streets, "limited")
    assert load_model("limited").network.limits.ravel()[-1] == 10

    del tensors[limits]
    write_tensors(file, tensors, data)
    calibrate("old", streets, "calibrated")
    train(streets, "tuned", recipe, start_from="old")
    assert load_model("calibrated").network.limits is load_model("tuned").network.limits is None
