import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import zarr
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from depthcue.core.cluster import Cluster
from depthcue.core.errors import DepthcueError
from depthcue.core.tensor_files import read_tensors
from depthcue.cues import configure_cues, extract_cues
from depthcue.datasets import open_dataset
from depthcue.evaluation import ScoringOptions, evaluate
from depthcue.models import load_model
from depthcue.training import make_recipe, train
from depthcue.training.engine.optimiser import schedule
from depthcue.training.engine.run_folder import read_log, read_snapshots


def test_cues_and_image_clearly_beat_the_blank_input(trained, tmp_path):
    train(trained.dataset, tmp_path, trained.recipe, "N")
    blank, ours = (evaluate(run, trained.dataset).metrics for run in (tmp_path, trained.run))
    assert ours["abs_rel"] < 0.75 * blank["abs_rel"]


def test_the_papers_recipe_does_not_stall_with_r(trained, tmp_path):
    recipe = make_recipe("pix2pix", "paper", {"steps": 120, "width": 16, "snapshot_every": 30})
    train(trained.dataset, tmp_path, recipe, "IR")
    errors = [entry["val_abs_rel"] for entry in read_log(tmp_path) if "val_abs_rel" in entry]
    assert errors == sorted(errors, reverse=True) and errors[-1] < 0.95 * errors[0]


def test_the_model_is_the_checkpoint_that_was_best_on_validation(trained, tmp_path, monkeypatch):
    # Training goes wrong half way, so the last checkpoint is not the best.
    monkeypatch.setattr(
        "depthcue.training.engine.optimiser.schedule",
        lambda _, step, __: (1e-3 if step < 10 else 1, 0.9),
    )
    outcome = train(trained.dataset, tmp_path, replace(trained.recipe, steps=20, snapshot_every=10))
    assert outcome.kept_step == 10
    assert (
        evaluate(tmp_path, trained.dataset, ScoringOptions("val")).metrics["abs_rel"]
        == outcome.val_abs_rel
    )
    published = replace(trained.recipe, steps=20, snapshot_every=10, keep="last")
    assert train(trained.dataset, tmp_path / "last", published).kept_step == 20
    assert not load_model(tmp_path / "last").chosen_on.scenes


@pytest.mark.parametrize(
    ("model", "changes"),
    [("pix2pix", {"levels": 6}), ("adabins", {"batch_size": 2}), ("dino", {"width": 32})],
)
def test_a_resumed_run_ends_with_the_same_weights(
    trained, small_recipe, tmp_path, monkeypatch, model, changes
):
    recipe = small_recipe(model, steps=20, snapshot_every=10, rotation=2, brightness=0.2, **changes)
    train(trained.dataset, tmp_path / "unbroken", recipe, "IB")

    def interrupt(status):
        if status.done == 13:
            raise KeyboardInterrupt

    monkeypatch.setattr("depthcue.training.engine.loop.CHECKPOINT_SECONDS", 0)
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
    with pytest.raises(DepthcueError, match=r"NaN or infinite .* on frames 2011_09_26"):
        train(trained.dataset, tmp_path, trained.recipe.with_settings({"learning_rate": 1e38}))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("resnet", "small"), "no model"),
        (("pix2pix", "tiny"), "no pix2pix recipe"),
        (("pix2pix", "small", {"depth": 1}), "no setting"),
        (("pix2pix", "small", {"steps": 0}), "is not a valid value"),
        (("pix2pix", "small", {"width": "wide"}), "is not a valid value"),
    ],
)
def test_mistakes_in_a_recipe_are_named(arguments, problem):
    with pytest.raises(DepthcueError, match=problem):
        make_recipe(*arguments)


@pytest.mark.parametrize("model", ["dpt", "bts", "adabins", "binsformer", "auty", "auty-plain"])
def test_every_model_learns_from_image_and_cues(
    streets, street_masks, small_recipe, tmp_path, model
):
    extract_cues(streets, configure_cues("FA", {"segmenter": street_masks}), Cluster(workers=1))
    outcome = train(
        streets, tmp_path / "run", small_recipe(model, steps=30, snapshot_every=30), "IFA"
    )
    assert outcome.last_loss < 0.8 * outcome.first_loss
    assert (
        evaluate(tmp_path / "run", streets, ScoringOptions("val")).metrics["abs_rel"]
        == outcome.val_abs_rel
    )


def test_a_run_folder_holds_plain_data_logs_and_previews(trained):
    settings = json.loads((trained.run / "run.json").read_text())
    assert (settings["seed"], set(settings["cues"])) == (0, set("RLB")) and settings["versions"][
        "torch"
    ]
    events = EventAccumulator(str(trained.run / "tensorboard")).Reload()
    logged = [entry["abs_rel"] for entry in read_snapshots(trained.run, "val")]
    assert [event.value for event in events.Scalars("val_abs_rel")] == pytest.approx(logged)
    assert len(logged) == len(list(trained.run.glob("previews/*.png"))) == 4
    assert not read_snapshots(trained.run, "test")


@pytest.mark.parametrize("model", ["pix2pix", "bts"])
def test_two_processes_take_the_step_of_one_with_their_joint_batch(
    trained, small_recipe, tmp_path, model
):
    # A large epsilon keeps Adam's step in proportion to the gradient, which it otherwise hides.
    changes = {
        "steps": 2,
        "snapshot_every": 2,
        "frozen_norms": "all",
        "epsilon": 1.0,
        "clip": None,
        "schedule": "constant",
    }
    recipe = small_recipe(model, **changes)
    train(trained.dataset, tmp_path / "one", recipe)
    train(trained.dataset, tmp_path / "start", recipe.with_settings({"learning_rate": 1e-20}))
    tiny = ["width=4"] if model == "pix2pix" else ["encoder=test_resnet", "pretrained=false"]
    settings = [f"--set={each}" for each in (*tiny, *(f"{k}={v}" for k, v in changes.items()))]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [
        "-m",
        "depthcue.cli",
        "train",
        trained.dataset,
        "--out=two",
        "--recipe=small",
        "--device=cpu",
    ]
    printed = subprocess.check_output(
        [*torchrun, *command, f"--model={model}", *settings, "--json"], cwd=tmp_path, timeout=200
    )
    assert json.loads(printed)["steps"] == 2

    start, one, two = (
        torch.cat([p.flatten() for p in load_model(tmp_path / run).network.parameters()])
        for run in ("start", "one", "two")
    )
    assert (one - two).norm() < 0.05 * (one - start).norm()
    assert read_snapshots(tmp_path / "two", "val")[-1]["frames"] == 36


def test_accumulation_gives_the_step_of_the_whole_batch(trained, small_recipe, tmp_path):
    for parts in 1, 2:
        train(
            trained.dataset,
            tmp_path / f"{parts}",
            small_recipe("pix2pix", steps=10, snapshot_every=10, accumulation=parts),
        )
    whole, halves = (read_log(tmp_path / parts)[-1] for parts in "12")
    assert halves["val_abs_rel"] == pytest.approx(whole["val_abs_rel"], rel=0.05)
    with pytest.raises(DepthcueError, match="multiple of 3"):
        train(trained.dataset, tmp_path / "3", small_recipe("pix2pix", accumulation=3))


def test_fine_tuning_starts_from_the_run_and_inherits_its_scenes(depthcue, trained, city, tmp_path):
    dataset = shutil.copytree(city, tmp_path / "city")
    command = "train", dataset, "--out", "tuned", "--from", trained.run, "--recipe", "small"
    assert "takes unchanged" in depthcue(*command, "--set", "width=2").err
    assert depthcue(*command, "--steps", 1, "--set", "learning_rate=1e-12").code == 0
    parent, tuned = load_model(trained.run), load_model("tuned")
    assert all(
        map(
            torch.allclose,
            parent.network.body.parameters(),
            tuned.network.body.parameters(),
            strict=True,
        )
    )
    assert [cue.fingerprint for cue in tuned.inputs.cues] == [
        cue.fingerprint for cue in parent.inputs.cues
    ]
    assert tuned.learned_from.scenes == {*parent.learned_from.scenes, "BuiltInCity_0/avenue"}
    assert tuned.chosen_on.scenes == parent.chosen_on.scenes != set()


def test_a_recipe_file_is_outranked_by_flags(depthcue, streets):
    Path("mine.toml").write_bytes(
        b'\xef\xbb\xbfRecipe = "small"\r\nmodel="pix2pix"\r\nsteps=9\r\nBatch-Size = 2\r\nwidth = 2'
    )
    assert (
        depthcue("train", streets, "--out", "run", "--recipe", "mine.toml", "--steps", 1).code == 0
    )
    settings = json.loads(Path("run/run.json").read_text())
    assert [settings[key] for key in ("steps", "batch_size", "width")] == [1, 2, 2]


def test_a_vanished_shard_is_found_before_the_first_step(trained, streets, tmp_path):
    (shard,) = streets.glob(
        f"sequences/{open_dataset(streets).frames('val').sequences[0].info.name}/depth/c.1.*"
    )
    shard.unlink()
    with pytest.raises(DepthcueError, match="its file is missing"):
        train(streets, tmp_path / "run", trained.recipe)
    assert not (tmp_path / "run").exists()


def test_running_out_of_memory_says_what_to_lower(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "depthcue.training.tasks.depth.DepthTask.forward",
        lambda *_: torch.empty(2**60, dtype=torch.uint8),
    )
    with pytest.raises(DepthcueError, match=r"out of memory(.|\n)*batch_size"):
        train(trained.dataset, tmp_path, trained.recipe)


def test_the_published_schedules():
    bts, adabins = make_recipe("bts", "paper"), make_recipe("adabins", "paper", source="nyu")
    assert schedule(bts.optimiser, 50, 100)[0] == pytest.approx(1e-5 + 9e-5 * 0.5**0.9)
    optimiser = torch.optim.AdamW([torch.zeros(1)])
    peer = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 3.57e-4, total_steps=1000, final_div_factor=100
    )
    for step in range(999):
        (group,) = optimiser.param_groups
        rate, momentum = schedule(adabins.optimiser, step, 1000)
        assert rate == pytest.approx(group["lr"], abs=2e-6) and momentum == pytest.approx(
            group["betas"][0], abs=1e-3
        )
        optimiser.step()
        peer.step()
    assert [adabins.settings[k] for k in ("crop_height", "crop_width")] == [416, 544]
    assert bts.augmentation.crop_width == 704
    binsformer = make_recipe("binsformer", "paper").optimiser
    assert [schedule(binsformer, step, 100)[1] for step in (0, 30, 99)] == [0.9] * 3
    assert schedule(binsformer, 30, 100)[0] == pytest.approx(1e-4)


def test_kittis_crop_and_nearest_depth_are_for_kitti_only():
    recipes = [make_recipe("bts", "paper", source=source) for source in ("kitti", "folder")]
    assert [(each.augmentation.window, each.objective.nearest) for each in recipes] == [
        ("kb", 1),
        ("whole", 0),
    ]


def test_a_run_resumes_with_its_own_variant_of_a_cue(streets, street_masks, small_recipe, tmp_path):
    for area in "mask", "box":
        extract_cues(
            streets,
            configure_cues("A", {"segmenter": street_masks, "area": area}),
            Cluster(workers=1),
        )
        train(streets, tmp_path / "run", small_recipe("pix2pix", steps=1), "IA")
        assert load_model(tmp_path / "run").inputs.cues[0].area == "mask"
        (tmp_path / "run/model.safetensors").unlink()
