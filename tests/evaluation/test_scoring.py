import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from depthcue.core.arrays import Estimate
from depthcue.core.errors import DepthcueError
from depthcue.cues import load_cue
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti
from depthcue.evaluation import ScoringOptions, evaluate, score
from depthcue.evaluation.predictors import from_model
from depthcue.evaluation.protocols import named_protocol
from depthcue.evaluation.scoring import accumulate_metrics
from depthcue.models import load_model
from depthcue.training import train


def test_evaluate_and_predict_give_the_same_depth(trained):
    frames, model = open_dataset(trained.dataset).frames("test"), load_model(trained.run)
    predictions = [model.predict(frame.rgb) for frame in frames]
    result = evaluate(trained.run, trained.dataset)
    assert result.metrics == score(predictions, [frame.depth for frame in frames], "kitti-eigen")
    assert (result.frames_scored, result.seen_in) == (8, None)


def test_btss_protocol_shows_a_network_the_crop_and_scores_on_the_frame(
    trained, folder_set, tmp_path, monkeypatch
):
    truth = np.random.default_rng(0).uniform(1, 70, (375, 1242)).astype(np.float32)

    def estimate(_, shots, flip):
        assert [shot.window for shot in shots] == [(23, 13, 352, 1216)]
        return [Estimate(truth[23:, 13:1229], 70)]

    monkeypatch.setattr("depthcue.models.Model.estimate", estimate)
    frames = open_dataset(folder_set(tmp_path, {"test/a": [truth]})).frames("test")
    protocol = named_protocol("kitti-bts")
    predictor = from_model("bts", load_model(trained.run), lambda _: [], protocol)
    assert accumulate_metrics(predictor, frames, protocol).metrics["abs_rel"] == 0


def test_another_data_set_gets_the_runs_own_cues(trained, streets):
    assert evaluate(trained.run, streets) == evaluate(trained.run, trained.dataset)
    with pytest.raises(DepthcueError, match="not been extracted"):
        load_cue("R", streets)  # the run's variant was not fitted here


def test_scoring_seen_scenes_on_purpose_is_labelled(trained):
    assert (
        "SEEN in training"
        in evaluate(trained.run, trained.dataset, ScoringOptions("train")).caption
    )
    assert (
        "SEEN in validation"
        in evaluate(trained.run, trained.dataset, ScoringOptions("val")).caption
    )


@pytest.mark.parametrize("split", ["train", "val"])
def test_a_test_split_with_a_seen_scene_is_refused(trained, kitti_tree, tmp_path, split):
    scene = min(open_dataset(trained.dataset).frames(split).scenes)
    import_kitti(kitti_tree(tmp_path / "first", {14: 1}), tmp_path / "other")
    import_kitti(kitti_tree(tmp_path / "second", {int(scene[-4:]): 1}), tmp_path / "other")
    with pytest.raises(DepthcueError, match=f"this run saw in {split}.*: {scene}"):
        evaluate(trained.run, tmp_path / "other")


def save_predictions(frames, make, name=lambda frame: frame.id):
    for frame in frames:
        path = Path("maps", f"{name(frame)}.npy")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, make(np.where(frame.depth > 0, frame.depth, 1)))


@pytest.mark.parametrize("name", ["{0}/{1}/{2}", "{0}_{2}", "{2}_depth"])
def test_a_folder_of_predictions_is_scored_and_broken_down(depthcue, streets, name):
    frames = open_dataset(streets).frames("test")
    save_predictions(
        frames, lambda d: np.where(d < 5, d * 1.1, d), lambda f: name.format(*f.id.split("/"))
    )
    command = "evaluate", "--predictions", "maps", streets
    result = json.loads(depthcue(*command, "--json", "--worst", "worst.png").out)
    bands = result["by"]["distance"]
    assert [bands[each]["abs_rel"] for each in ("2 to 5 m", "5 to 10 m")] == pytest.approx([0.1, 0])
    assert len(result["worst"]) == 8 and Image.open("worst.png").height > 8 * 100
    assert "By sequence" in depthcue(*command, "--details").out


@pytest.mark.parametrize(
    ("align", "make"),
    [
        ("median", lambda d: d / 7),
        ("affine", lambda d: 3 * d + 2),
        ("disparity", lambda d: 5 / d + 1),
    ],
)
def test_relative_depth_is_aligned_only_when_asked_and_says_so(depthcue, streets, align, make):
    save_predictions(open_dataset(streets).frames("test"), make)
    command = "evaluate", "--predictions", "maps", streets
    assert json.loads(depthcue(*command, "--json").out)["abs_rel"] > 0.3
    assert json.loads(depthcue(*command, "--json", "--align", align).out)["abs_rel"] < 1e-5
    assert f"{align} ALIGNED" in depthcue(*command, "--align", align).out


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda d: d * np.nan, "NaN"),
        (lambda d: d[:, :57], "neither a resized copy"),
        (lambda d: d.astype("u2"), "--depth-scale"),
    ],
)
def test_doubtful_predictions_are_no_score(depthcue, streets, make, problem):
    frames = open_dataset(streets).frames("test")
    save_predictions(frames[1:], make)
    assert (
        f"no prediction for frame {frames[0].id}"
        in depthcue("evaluate", "--predictions", "maps", streets).err
    )
    save_predictions(frames, make)
    assert problem in depthcue("evaluate", "--predictions", "maps", streets).err


def test_scores_say_when_the_check_for_copies_was_relaxed(depthcue, folder_set, rooms, tmp_path):
    strict = folder_set(tmp_path, rooms())
    depthcue("dataset", "import", "folder", "files", "relaxed", "--depth-scale=1", "--allow-alike")
    save_predictions(open_dataset(strict).frames("test"), lambda depth: depth)
    plain = depthcue("evaluate", "--predictions=maps", strict).out
    assert "frames scored" in plain and "--allow-alike" not in plain
    assert "--allow-alike" in depthcue("evaluate", "--predictions=maps", "relaxed", "--save=a").out
    assert "--allow-alike" in depthcue("compare", "a").out


def test_a_transformers_model_is_aligned_unless_it_is_metric(depthcue, streets):
    from transformers import (
        DepthAnythingConfig,
        DepthAnythingForDepthEstimation,
        Dinov2Config,
        DPTImageProcessor,
    )

    backbone = Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    widths = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
    for kind in "relative", "metric":
        config = DepthAnythingConfig(
            backbone_config=backbone, depth_estimation_type=kind, max_depth=8, **widths
        )
        network = DepthAnythingForDepthEstimation(config)
        network.head.conv3.weight.data.zero_()  # so that a metric one gives half its range
        network.save_pretrained(kind)
        DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(kind)
    assert "disparity ALIGNED" in depthcue("evaluate", "relative", streets).out
    refused = depthcue("evaluate", "--model", "relative", streets, "--align", "none")
    assert "--align disparity" in refused.err
    truths = [frame.depth for frame in open_dataset(streets).frames("test")]
    expected = score([np.full_like(truth, 4) for truth in truths], truths, "kitti-eigen")
    result = json.loads(depthcue("evaluate", "--model", "metric", streets, "--flip", "--json").out)
    assert result["abs_rel"] == pytest.approx(expected["abs_rel"]) and result["flip"]


def test_flip_averaging_is_symmetric(trained, tmp_path):
    train(trained.dataset, tmp_path, replace(trained.recipe, steps=10))
    model, rgb = load_model(tmp_path), open_dataset(trained.dataset).frames()[0].rgb
    assert np.allclose(
        model.predict(rgb, flip=True), model.predict(rgb[:, ::-1], flip=True)[:, ::-1], rtol=1e-3
    )
    assert not np.allclose(model.predict(rgb), model.predict(rgb[:, ::-1])[:, ::-1], rtol=1e-3)
