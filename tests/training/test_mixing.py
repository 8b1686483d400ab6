"""Several data sets in one run, and frames that differ within one."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from depthcue.core.cluster import Cluster
from depthcue.core.errors import DepthcueError
from depthcue.cues import extract_cues, load_cue
from depthcue.cues.inputs import Inputs
from depthcue.datasets import open_dataset
from depthcue.datasets.splitting.make_splits import make_splits
from depthcue.models import load_model
from depthcue.training import DepthDataset, make_recipe, train
from depthcue.training.data.loader import BatchLoader
from depthcue.training.data.mixing import MixtureSampler
from depthcue.training.data.sources import open_sources
from depthcue.training.recipe_selection import choose_recipe
from depthcue.workflows.maintenance import merge_datasets


def batches_of(datasets, recipe):
    return BatchLoader(open_sources(datasets, "train"), Inputs(True, []), lambda _: [], recipe)


def first_batch(batches):
    return next(batches.on_device(range(1), torch.device("cpu")))[0]


@pytest.fixture
def unscaled(folder_set, rooms, tmp_path):
    return folder_set(
        tmp_path, rooms(factors=(1, 50)), depth_scale="unknown", protocol="nyu", fov=60
    )


@pytest.mark.parametrize(("weights", "share"), [([1, 3], 3 / 4), (None, 4 / 76)])
def test_weights_are_shares_of_the_samples_in_every_stretch(streets, unscaled, weights, share):
    mixture = MixtureSampler(open_sources([streets, unscaled], "train", weights), seed=0)
    frames = [mixture[number][0] for number in range(2000)]
    is_room = np.array([not frame.sequence.info.is_metric for frame in frames])
    assert np.abs(is_room.reshape(-1, 40).sum(1) - 40 * share).max() <= 1
    for kind in True, False:
        counts = Counter(f.id for f, found in zip(frames, is_room, strict=True) if found == kind)
        assert max(counts.values()) - min(counts.values()) <= 1


def test_one_command_trains_on_both_with_cues_and_scores_each_in_its_own_way(
    depthcue, streets, unscaled
):
    extract_cues(unscaled, "B", Cluster(workers=1))
    command = (
        "train",
        streets,
        unscaled,
        "--model=pix2pix",
        "--inputs=IB",
        "--set=width=2",
        "--steps=1",
    )
    assert "one positive number" in depthcue(*command, "--out=run", "--weights=1").err
    trained = json.loads(depthcue(*command, "--out=run", "--weights=3,1", "--json").out)
    assert "shares" in depthcue(*command, "--out=run", "--weights=1,1").err
    model = load_model("run")
    assert model.depth.is_metric and model.depth.maximum == 80
    scores = json.loads(depthcue("evaluate", "run", streets, unscaled, "--split=val", "--json").out)
    assert [(each["protocol"], each["alignment"]) for each in scores] == [
        ("kitti-eigen", "none"),
        ("nyu", "median"),
    ]
    street, room = (each["abs_rel"] for each in scores)
    assert trained["val_by_dataset"] == pytest.approx(
        {"streets.zarr": street, "set.zarr (aligned)": room}
    )
    assert trained["val_abs_rel"] == pytest.approx(0.75 * street + 0.25 * room)


def test_a_scene_that_another_data_set_holds_out_is_refused(streets, small_recipe, tmp_path):
    other, (scene, _) = (
        shutil.copytree(streets, tmp_path / "other"),
        open_dataset(streets).frames("train").scenes,
    )
    make_splits(other, hold_out={"test": scene}, replace=True)
    with pytest.raises(DepthcueError, match="scenes of the split 'test'"):
        train([streets, other], tmp_path / "run", small_recipe("pix2pix"))


def test_merged_data_takes_no_one_sources_recipe(streets, folder_set, rooms, tmp_path):
    near = folder_set(tmp_path, rooms(factors=(0.1, 0.1)), protocol="nyu")
    merge_datasets([streets, near], tmp_path / "merged", Cluster(workers=1))
    chosen = {
        each: choose_recipe([each], "train", "bts", "paper", {}, None, "cpu")[1]
        for each in (streets, near, tmp_path / "merged")
    }
    assert [each.objective.nearest for each in chosen.values()] == [1, 0.1, 0]


def test_the_border_outside_the_valid_window_is_never_learned(folder_set, rooms, tmp_path):
    depths = rooms(size=(96, 128))["train/a"]
    for depth in depths:
        depth[:9] = depth[:, :8] = depth[:, 122:] = 99
    dataset = folder_set(tmp_path, {"train/a": depths}, protocol="nyu")
    batch = first_batch(batches_of([dataset], make_recipe("pix2pix", "small", {"rotation": 9})))
    assert 4 < batch.depth.max() <= 5
    assert DepthDataset(dataset)[0]["depth"].max() <= 5


def test_a_few_far_frames_among_many_set_the_range(folder_set, rooms, small_recipe, tmp_path):
    near, far = rooms((8, 8), factors=[1] * 70)["train/a"], rooms((8, 8), far=40)["train/a"]
    dataset = folder_set(tmp_path, {"train/a": [near[0], far[0], *near, *near]})
    train(dataset, tmp_path / "run", small_recipe("pix2pix", steps=1))
    assert load_model(tmp_path / "run").depth.maximum == 1.25 * 40


def test_one_upright_frame_narrows_no_crop(folder_set, rooms, tmp_path):
    wide, upright = rooms((108, 192), factors=[1] * 7), rooms((192, 108))
    dataset = folder_set(tmp_path, {"train/a": [*wide["train/a"], upright["train/a"][0]]})
    batch = first_batch(batches_of([dataset], make_recipe("pix2pix", "small")))
    assert batch.depth.shape == (8, 1, 48, 85)
    assert sorted((batch.depth > 0).sum((1, 2, 3)).tolist()) == [48 * 27] + [48 * 85] * 7


def test_the_full_size_recipes_shrink_large_photos(folder_set, rooms, tmp_path):
    dataset = folder_set(tmp_path, {"train/a": [np.ones((1200, 1600))]})
    preprocessing = batches_of(
        [dataset], make_recipe("dpt", "paper", source="folder")
    ).preprocessing
    assert (
        preprocessing.size_for((1200, 1600)) == preprocessing.size_for((3000, 4000)) == (612, 816)
    )


def test_a_data_loader_with_workers_gets_images_depth_and_stored_cues(trained, monkeypatch):
    frame = open_dataset(trained.dataset).frames("test")[1]
    expected = np.dstack([frame.rgb, load_cue("R", trained.dataset)(frame.rgb)])
    monkeypatch.setattr("depthcue.cues.relative_size.RelativeSize.encode_many", None)
    dataset = DepthDataset(trained.dataset, split="test", inputs="IR")
    (batch,) = DataLoader(dataset, batch_size=8, num_workers=1)
    assert batch["inputs"].shape == (8, dataset.channels, 40, 96)
    assert torch.equal(batch["inputs"][1], dataset[1]["inputs"])
    assert np.allclose(batch["inputs"][1].permute(1, 2, 0), expected, atol=1e-3)
    assert np.array_equal(batch["depth"][1, 0], frame.depth)
    assert np.array_equal(batch["valid"][1, 0], frame.depth > 0)
    assert DepthDataset(trained.dataset, size=(20, 30))[0]["valid"].shape == (1, 20, 30)
