from dataclasses import replace

import pytest
import torch
import zarr

from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset
from depthcue.evaluation import evaluate
from depthcue.models.saving import read_tensors
from depthcue.training import make_recipe, train
from depthcue.training.checkpoints import read_log


def test_cues_and_image_clearly_beat_the_blank_input(trained, tmp_path):
    train(trained.dataset, tmp_path, trained.recipe, "N")
    blank, ours = (evaluate(run, trained.dataset).metrics for run in (tmp_path, trained.run))
    assert ours["abs_rel"] < 0.75 * blank["abs_rel"]


def test_the_papers_recipe_does_not_stall_with_r(trained, tmp_path):
    recipe = make_recipe("pix2pix", "paper", {"steps": 120, "width": 16, "validations": 4})
    train(trained.dataset, tmp_path, recipe, "IR")
    errors = [entry["val_abs_rel"] for entry in read_log(tmp_path) if "val_abs_rel" in entry]
    assert errors == sorted(errors, reverse=True) and errors[-1] < 0.95 * errors[0]


def test_the_model_is_the_checkpoint_that_was_best_on_validation(trained, tmp_path, monkeypatch):
    # Training goes wrong half way, so the last checkpoint is not the best.
    monkeypatch.setattr(
        "depthcue.training.loop.learning_rate", lambda _, step, __: 1e-3 if step < 10 else 1
    )
    outcome = train(trained.dataset, tmp_path, replace(trained.recipe, steps=20, validations=2))
    assert outcome.kept_step == 10
    assert evaluate(tmp_path, trained.dataset, "val").metrics["abs_rel"] == outcome.val_abs_rel


def test_a_resumed_run_ends_with_the_same_weights(trained, tmp_path, monkeypatch):
    recipe = make_recipe(
        "pix2pix", "small", {"steps": 20, "width": 4, "levels": 6, "validations": 2}
    )
    train(trained.dataset, tmp_path / "unbroken", recipe, "IB")

    def interrupt(status):
        if status.done == 13:
            raise KeyboardInterrupt

    monkeypatch.setattr("depthcue.training.loop.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        train(trained.dataset, tmp_path / "broken", recipe, "IB", report=interrupt)
    statuses = []
    train(trained.dataset, tmp_path / "broken", recipe, "IB", report=statuses.append)
    assert next(status.done for status in statuses if status.total) == 14
    unbroken, resumed = (
        read_tensors(tmp_path / run / "model.safetensors")[0] for run in ("unbroken", "broken")
    )
    assert all(torch.equal(unbroken[name], resumed[name]) for name in unbroken)


def test_nothing_is_overwritten(trained, tmp_path):
    before = (trained.run / "model.safetensors").stat().st_mtime_ns
    assert train(trained.dataset, trained.run, trained.recipe, "IRLB").steps == 100
    with pytest.raises(DepthcueError, match="steps 100, not 7"):
        train(trained.dataset, trained.run, replace(trained.recipe, steps=7), "IRLB")
    assert (trained.run / "model.safetensors").stat().st_mtime_ns == before
    (tmp_path / "notes.txt").touch()
    with pytest.raises(DepthcueError, match="is not a run"):
        train(trained.dataset, tmp_path, trained.recipe)


@pytest.mark.parametrize("cue", "RB")
def test_a_missing_cue_is_found_before_anything_is_written(trained, streets, tmp_path, cue):
    with pytest.raises(DepthcueError, match=f"--cues {cue}"):
        train(streets, tmp_path / "run", trained.recipe, f"I{cue}")
    assert not (tmp_path / "run").exists()


def test_a_scene_in_two_splits_is_refused(trained, streets, tmp_path):
    name = open_dataset(streets).frames("train").sequences[0].info.name
    splits = open_dataset(streets).catalogue["splits"]
    splits["test"]["rows"][name] = [[0, 1]]
    zarr.open_group(streets).attrs["splits"] = splits
    with pytest.raises(DepthcueError, match="scenes of the split 'test'"):
        train(streets, tmp_path / "run", trained.recipe)


def test_a_loss_that_is_not_finite_names_its_frames(trained, tmp_path):
    with pytest.raises(DepthcueError, match="not finite on frames 2011_09_26"):
        train(trained.dataset, tmp_path, replace(trained.recipe, learning_rate=1e38))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("resnet", "small"), "no model"),
        (("pix2pix", "tiny"), "no pix2pix recipe"),
        (("pix2pix", "small", {"depth": 1}), "no setting"),
        (("pix2pix", "small", {"steps": 0}), "will not do"),
        (("pix2pix", "small", {"width": "wide"}), "will not do"),
    ],
)
def test_mistakes_in_a_recipe_are_named(arguments, problem):
    with pytest.raises(DepthcueError, match=problem):
        make_recipe(*arguments)
