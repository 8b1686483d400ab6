"""Exported and calibrated models give the metres that they should."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import transformers
from PIL import Image

from depthcue.core.images import resize, write_png
from depthcue.datasets import open_dataset
from depthcue.evaluation import evaluate
from depthcue.evaluation.calibration import DepthPairs, fit_calibration
from depthcue.models import load_model, open_model
from depthcue.models.onnx import editing
from depthcue.models.onnx.export import export_onnx
from depthcue.training import train
from depthcue.workflows.calibration import calibrate


@pytest.fixture(scope="module")
def exported(folder_set, rooms, tiny_dino, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    dataset = folder_set(folder, rooms(), fov=60)
    train(dataset, folder / "run", tiny_dino.with_settings({"patches": 60, "stored_views": 0}))
    export_onnx(load_model(folder / "run"), folder / "depth.onnx")
    return SimpleNamespace(dataset=dataset, run=folder / "run", onnx=folder / "depth.onnx")


@pytest.fixture(scope="module")
def photo(city):
    return open_dataset(city).frames()[0].rgb


@pytest.mark.parametrize("size", [(480, 640), (101, 333), (50, 31), (1, 1)])
def test_one_graph_gives_the_metres_of_predict_for_any_size_and_lens(exported, photo, size):
    session, model = onnxruntime.InferenceSession(exported.onnx), load_model(exported.run)
    rgb, medians = resize(photo, size), []
    for focal in 300, 600, 0:
        (metres,) = session.run(["metres"], {"image": rgb, "focal": np.float32([focal])})
        assert np.abs(np.log(metres / model.predict(rgb, focal))).mean() < 0.002
        medians.append(np.median(metres))
    assert medians[1] == pytest.approx(2 * medians[0], rel=0.01)


@pytest.mark.parametrize("model", ["dpt", "bts", "adabins", "binsformer"])
def test_the_papers_models_export_for_one_size(depthcue, streets, small_recipe, photo, model):
    train(streets, "run", small_recipe(model, steps=2, snapshot_every=2))
    done = depthcue("export", "run", "--onnx=depth.onnx", "--size=256x144")
    assert done.code == 0, done.err
    theirs, ours = (open_model(name).predict(photo, 200) for name in ("depth.onnx", "run"))
    assert np.abs(np.log(theirs / ours)).mean() < 0.002
    write_png(Path("other.png"), photo[:100])
    assert "--size 256x100" in depthcue("predict", "depth.onnx", "other.png", "--out=out").err


def test_a_graph_that_disagrees_with_predict_is_not_kept(depthcue, trained, exported, monkeypatch):
    assert "needs the cues RLB" in depthcue("export", trained.run, "--onnx=depth.onnx").err
    monkeypatch.setattr("depthcue.models.onnx.export.trace", lambda *_: onnx.load(exported.onnx))
    assert depthcue("export", exported.run, "--onnx=small.onnx", "--int8").code == 0
    monkeypatch.setattr("depthcue.models.preprocessing.Preprocessing.focal_ratio", lambda *_: 1.0)
    assert "differs from the run's" in depthcue("export", exported.run, "--onnx=depth.onnx").err
    assert not Path("depth.onnx").exists()


def test_an_onnx_file_predicts_without_torch(exported, photo, tmp_path):
    write_png(tmp_path / "a.png", photo)
    command = "-X", "importtime", "-m", "depthcue.cli", "predict", exported.onnx, "a.png", "--out=x"
    done = subprocess.run([sys.executable, *command], cwd=tmp_path, capture_output=True, text=True)
    assert (tmp_path / "x/a.depth.png").exists()
    assert "onnxruntime" in done.stderr and not {"torch", "zarr"} & set(done.stderr.split())


def test_an_onnx_file_is_scored_as_its_run_and_knows_what_that_has_seen(depthcue, exported):
    command = "compare", exported.run, exported.onnx, "--json"
    run, graph = (each["metrics"] for each in json.loads(depthcue(*command).out)["runs"])
    assert graph["abs_rel"] == pytest.approx(run["abs_rel"], rel=0.01)
    assert "SEEN" in depthcue("evaluate", exported.onnx, exported.dataset, "--split=train").out


@pytest.mark.parametrize(("factor", "power"), [(3, 1), (0.5, 1.6)])
def test_a_power_is_fitted_only_where_there_is_one(factor, power):
    random = np.random.default_rng(0)
    predicted, noise = random.uniform(1, 9, (6, 4000)), np.exp(random.normal(0, 0.05, (6, 4000)))
    true = factor * predicted**power * noise
    fit = fit_calibration(
        list(map(DepthPairs, predicted, true, "abcdef", strict=True)), was_metric=False
    )
    assert (fit.factor, fit.power) == pytest.approx((factor, power), rel=0.01)
    assert (fit.power == 1) == (power == 1)
    assert fit.abs_rel_after == pytest.approx(0.05 * (2 / np.pi) ** 0.5, rel=0.1)


def test_calibration_says_when_its_metres_are_doubtful():
    true, noise = np.random.default_rng(0).uniform(1, 9, (2, 3, 500))
    cases = [(2 * true, "abc"), (2 * true, "aaa"), (noise, "abc")]
    sound, (few,), (useless,) = (
        fit_calibration(list(map(DepthPairs, predicted, true, scenes, strict=True)), False).warnings
        for predicted, scenes in cases
    )
    assert not sound and "fewer than 3 scenes" in few and "constant depth" in useless


def test_a_graph_calibrated_without_intrinsics_is_not_corrected_for_the_lens_again(
    exported, folder_set, rooms, tmp_path
):
    dataset = folder_set(tmp_path, rooms((40, 50)))
    calibrate(exported.onnx, dataset, tmp_path / "fitted")
    frame = open_dataset(dataset).frames("train")[0]
    session = onnxruntime.InferenceSession(tmp_path / "fitted/model.onnx")
    for focal in 0, 30, 300:
        (metres,) = session.run(None, {"image": frame.rgb, "focal": np.float32([focal])})
        assert np.log(metres / frame.depth).mean() == pytest.approx(0, abs=0.1)


def test_a_calibrated_graphs_sky_stays_at_the_end_of_its_range():
    graph = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 20]>
        depth (float[2] given, float[1] focal) => (float[2] metres) {
            "camera/zoom" = Identity(focal)
            metres = Identity(given)
        }""")
    editing.calibrate(graph, factor=3, power=0.5, farthest=100)
    inputs = {"given": np.float32([4, 100]), "focal": np.float32([0.25])}
    (metres,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)
    assert metres == pytest.approx([3 * 16**0.5 * 0.25, 3 * 100**0.5])


@pytest.mark.parametrize("kind", ["run", "onnx", "relative", "metric"])
def test_calibration_finds_the_factor_between_a_model_and_the_truth(
    depthcue, exported, depth_anything, photo, kind
):
    name = getattr(exported, kind, None) or depth_anything(Path("released"), kind)
    model = open_model(name)

    def truth(rgb):
        if kind != "relative":
            return 0.37 * model.predict(rgb, 70)
        pipeline = transformers.pipeline("depth-estimation", str(name), device="cpu")
        disparity = pipeline(Image.fromarray(rgb))["predicted_depth"].numpy()
        return 1 / (0.1 + 3 * disparity.clip(0))

    for number, room in enumerate(["train/p", "train/q", "train/r", "val/s", "test/t"]):
        rgb = resize(photo[10 * number :, 30 * number : 30 * number + 120], (56, 56))
        write_png(Path("files", room, "rgb.png"), rgb)
        np.save(Path("files", room, "depth.npy"), truth(rgb))
    camera = "--intrinsics=70,70,27.5,27.5"
    depthcue("dataset", "import", "folder", "files", "set", "--depth-scale=1", camera)
    done = depthcue("calibrate", name, "set", "--out=fitted")
    assert done.code == 0, done.err
    result = evaluate("fitted", "set")
    assert result.alignment == "none" and result.metrics["abs_rel"] < 0.03
    assert "SEEN" in depthcue("evaluate", "fitted", "set", "--split=train").out
    assert "already contains a run" in depthcue("calibrate", name, "set", "--out=fitted").err
