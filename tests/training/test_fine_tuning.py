"""`--from` starts at the predictions of a run, or of a released model."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from depthcue.datasets import open_dataset
from depthcue.models import load_model
from depthcue.training import train

STILL = "--steps=1", "--set=learning_rate=1e-12", "--set=frozen_norms=all"


@pytest.mark.parametrize("model", ["pix2pix", "bts", "adabins"])
def test_another_camera_size_and_range_change_no_prediction(
    depthcue, folder_set, rooms, small_recipe, tmp_path, model
):
    first = folder_set(tmp_path / "a", rooms(), fov=90)
    second = folder_set(tmp_path / "b", rooms((80, 200), far=30), fov=40)
    train(first, "parent", small_recipe(model, steps=1, height=32))
    done = depthcue("train", second, "--from=parent", "--out=tuned", *STILL)
    assert done.code == 0, done.err
    parent, tuned, frame = (
        load_model("parent"),
        load_model("tuned"),
        open_dataset(second).frames()[0],
    )
    expected = parent.predict(frame.rgb, frame.focal)
    is_same = np.isclose(tuned.predict(frame.rgb, frame.focal), expected, rtol=1e-4)
    assert is_same.mean() > 0.9  # all but those that were clamped to the parent's range
    assert np.allclose(tuned.predict(frame.rgb), tuned.predict(frame.rgb, frame.focal))


def test_a_camera_that_was_learned_without_intrinsics_is_not_corrected_later(
    folder_set, rooms, small_recipe, tmp_path
):
    sets = folder_set(tmp_path / "a", rooms(), fov=90), folder_set(tmp_path / "b", rooms((60, 90)))
    train(sets, tmp_path / "run", small_recipe("pix2pix", steps=1))
    model, known, unknown = (
        load_model(tmp_path / "run"),
        *(open_dataset(s).frames()[0].rgb for s in sets),
    )
    assert np.array_equal(model.predict(unknown, 500), model.predict(unknown))
    assert np.median(model.predict(known, 64) / model.predict(known, 32)) == pytest.approx(2)


def test_a_ceiling_below_the_new_frames_can_be_passed(folder_set, rooms, small_recipe, tmp_path):
    recipe = small_recipe("auty", steps=1, batch_size=2)
    train(folder_set(tmp_path / "a", rooms()), tmp_path / "parent", recipe)
    far = folder_set(tmp_path / "b", {"train/a": [depth + 20 for depth in rooms()["train/a"]]})
    changes = {"steps": 12, "learning_rate": 0.01, "snapshot_every": 12}
    train(far, tmp_path / "tuned", recipe.with_settings(changes), start_from=tmp_path / "parent")
    assert load_model(tmp_path / "tuned").predict(open_dataset(far).frames()[0].rgb).max() > 10


@pytest.mark.parametrize("kind", ["relative", "metric"])
def test_a_released_model_starts_as_transformers_runs_it(
    depthcue, depth_anything, trained, tmp_path, kind
):
    folder, frame = (
        depth_anything(tmp_path / "released", kind),
        open_dataset(trained.dataset).frames()[0],
    )
    pixels = transformers.AutoImageProcessor.from_pretrained(folder)(
        Image.fromarray(frame.rgb), return_tensors="pt"
    )
    with torch.no_grad():
        found = transformers.AutoModelForDepthEstimation.from_pretrained(folder)(**pixels)
    theirs = found.predicted_depth[None]
    theirs = (
        torch.nn.functional.interpolate(theirs, frame.depth.shape, mode="bilinear").ravel().numpy()
    )

    done = depthcue("train", trained.dataset, "--from", folder, "--inputs=IB", "--out=run", *STILL)
    assert done.code == 0, done.err
    shutil.rmtree(folder)
    ours = load_model("run").predict(frame.rgb, 77).ravel()
    if kind == "metric":
        assert np.abs(ours - theirs).mean() < 0.02 * theirs.std()
    else:
        assert np.corrcoef(1 / ours, theirs)[0, 1] > 0.995
        assert np.mean(1 / ours) == pytest.approx(
            np.mean(1 / frame.depth[frame.depth > 0]), rel=0.3
        )


def test_with_real_encoder_weights_it_learns_at_the_authors_rates(
    depthcue, depth_anything, streets, tmp_path
):
    folder = depth_anything(tmp_path / "released", "relative", "facebook/dinov2-small")
    command = "train", streets, "--from", folder, "--set=snapshot_every=99", "--json"
    before = json.loads(depthcue(*command, "--out=start", *STILL).out)
    after = json.loads(depthcue(*command, "--out=run", "--steps=12").out)
    assert after["val_abs_rel"] < 0.97 * before["val_abs_rel"]
    settings = json.loads((tmp_path / "run/run.json").read_text())
    assert settings["learning_rate"] * settings["encoder_rate"] == pytest.approx(5e-6)


def test_what_is_no_depth_model_is_named(depthcue, streets, tiny_backbone):
    assert "not a depth model" in depthcue("train", streets, "--from", tiny_backbone, "--out=x").err
    assert "no run in mistyped" in depthcue("train", streets, "--from=mistyped", "--out=x").err
    assert "cannot be trained" in depthcue("train", streets, "--from=a.onnx", "--out=x").err
    assert "not a depth model" in depthcue("evaluate", tiny_backbone, streets).err
