"""Depth that is right only up to one factor a frame."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from depthcue.core.errors import DepthcueError
from depthcue.core.images import read_unchanged, write_png
from depthcue.datasets import open_dataset
from depthcue.evaluation import ScoringOptions, evaluate
from depthcue.models import load_model
from depthcue.training import train
from depthcue.training.engine.run_folder import read_log


def test_8_bit_maps_come_in_as_they_are_and_rooms_are_held_out_for_validation(depthcue):
    for number, room in enumerate([*(f"train/{k}" for k in "abcd"), "test/e"]):
        values = np.random.default_rng(number).integers(1, 256, (48, 64, 4), np.uint8)
        write_png(Path("files", room, "0_rgb.png"), values[..., :3])
        write_png(Path("files", room, "0_depth.png"), values[..., 3])
    command = "dataset", "import", "folder", "files", "set", "--protocol", "NYU", "--depth-scale"
    assert "--depth-scale unknown" in depthcue(*command, 1000).err
    assert depthcue(*command, "Unknown").code == 0
    dataset = open_dataset("set")
    assert [len(dataset.frames(split)) for split in ("train", "val", "test")] == [3, 1, 1]
    (frame,) = dataset.frames("test")
    assert np.array_equal(frame.depth, values[..., 3]) and frame.depth.max() == 255  # and no sky
    assert frame.sequence.info.protocol == "nyu" and not frame.sequence.info.is_metric
    assert not frame.valid_depth[:4].any() and frame.valid_depth[4:47, 4:60].all()


@pytest.mark.parametrize("model", ["pix2pix", "adabins"])
def test_no_loss_or_score_depends_on_the_factors(folder_set, rooms, small_recipe, tmp_path, model):
    logs = []
    for name, factors in ("plain", (1, 1, 1)), ("wild", (2**-13, 1, 2**12)):
        dataset = folder_set(
            tmp_path / name, rooms(factors=factors), depth_scale="unknown", protocol="nyu"
        )
        recipe = small_recipe(model, steps=1, batch_size=6, nearest=1, learning_rate=1e-9)
        train(dataset, tmp_path / name / "run", recipe)
        losses, scores = read_log(tmp_path / name / "run")
        logs.append([losses["loss"], scores["val_abs_rel"], scores["val_rmse"]])
    assert logs[0] == pytest.approx(logs[1], rel=1e-3) and min(logs[0]) > 0.01


def test_such_a_model_never_speaks_of_metres(depthcue, folder_set, rooms, small_recipe, tmp_path):
    unscaled = folder_set(tmp_path / "a", rooms(), depth_scale="unknown")
    train(unscaled, "run", small_recipe("pix2pix", steps=1))
    for flags in [], ["--json"]:
        done = depthcue(
            "predict", "run", "a/files/test/d/0_rgb.png", "--out=out", "--overwrite", *flags
        )
        printed = (done.out + done.err).replace("--metres-from-size", "")
        assert "relative" in done.out and "metres" not in printed
    assert depthcue("export", "run", "--onnx", "x.onnx", "--size=64x48").code == 0
    assert onnxruntime.InferenceSession("x.onnx").get_outputs()[0].name == "relative_depth"

    metric = folder_set(tmp_path / "b", {"test/e": rooms(far=9)["test/d"]})
    for dataset in unscaled, metric:
        assert "median ALIGNED" in evaluate("run", dataset).caption
        with pytest.raises(DepthcueError, match="not in metres"):
            evaluate("run", dataset, ScoringOptions(align="none"))


def test_a_perfect_map_at_any_scale_scores_perfectly(depthcue, folder_set, rooms, tmp_path):
    dataset = folder_set(
        tmp_path, rooms(factors=(1e-4, 300)), depth_scale="unknown", protocol="nyu"
    )
    Path("maps").mkdir()
    for frame in open_dataset(dataset).frames("test"):
        np.save(f"maps/{frame.row}_rgb.npy", frame.depth / frame.depth.max())
    found = json.loads(depthcue("evaluate", "--predictions", "maps", dataset, "--json").out)
    assert (found["frames_scored"], found["alignment"]) == (2, "median")
    assert found["abs_rel"] < 1e-5 and "distance" not in found["by"]


def test_losses_that_ignore_scale_give_relative_depth_too(streets, small_recipe, tmp_path):
    train(
        streets, tmp_path / "run", small_recipe("pix2pix", steps=1, loss="scale-invariant+gradient")
    )
    assert not load_model(tmp_path / "run").depth.is_metric


def test_an_export_keeps_their_shape_at_any_magnitude(depthcue, folder_set, rooms, tmp_path):
    dataset = folder_set(
        tmp_path, {"a": rooms(factors=(1e-3, 1e3))["test/d"]}, depth_scale="unknown"
    )
    assert "not in metres" in depthcue("dataset", "export", dataset, "--out=out").err
    for frame, file in zip(
        open_dataset(dataset).frames(), sorted(Path("out/depth").rglob("*.png")), strict=True
    ):
        found = read_unchanged(file)
        assert np.allclose(found / found.max(), frame.depth / frame.depth.max(), rtol=1e-3)
