"""The default model: its views, its stored features, and its skill on real frames."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.cluster import Cluster
from depthcue.cues.inputs import Inputs
from depthcue.cues.storage import stored_variants
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import import_kitti
from depthcue.evaluation import ScoringOptions, evaluate
from depthcue.models import load_model
from depthcue.models.base import DepthNetwork, DepthRange
from depthcue.training import make_recipe, train
from depthcue.training.data.quantisation import dequantise, quantise
from depthcue.training.data.sources import open_sources
from depthcue.training.data.whole_frames import WholeFrameLoader
from depthcue.training.engine.run_folder import read_log


@given(st.integers(0, 99))
def test_a_byte_a_value_keeps_small_channels_beside_huge_ones(seed):
    scales = torch.logspace(-2, 2, 16)
    features = torch.randn(2, 30, 16, generator=torch.Generator().manual_seed(seed)) * scales
    assert ((dequantise(quantise(features)) - features).abs() < 0.02 * scales).all()


def test_every_view_says_the_focal_length_that_it_has(camera_in_view, city):
    recipe = make_recipe("dino", "small", {"patches": 40})
    batches = WholeFrameLoader(open_sources(city, "train"), Inputs(True, []), lambda _: [], recipe)
    samples = [batches.draw(number) for number in range(60)]
    for sample in samples:
        camera = camera_in_view(sample.frame.intrinsics, (144, 256), sample.view, sample.size)
        assert camera.fy == pytest.approx(
            batches.preprocessing.focal * sample.focal_ratio, rel=1e-3
        )
        assert camera.fx == pytest.approx(camera.fy, rel=0.1)
    assert len({sample.size for sample in samples}) == 3


def test_stored_features_train_as_the_encoder_does_and_serve_other_seeds(
    folder_set, rooms, tiny_dino, tmp_path, monkeypatch
):
    dataset, statuses = folder_set(tmp_path, rooms()), []
    train(dataset, tmp_path / "stored", tiny_dino, cluster=Cluster(workers=2))
    (variant,) = stored_variants(open_dataset(dataset))
    assert variant.description["settings"]["views"] == 2  # 30 samples of six frames
    train(dataset, tmp_path / "seed", tiny_dino.with_settings({"seed": 1}), report=statuses.append)
    assert not any("Extracting" in status.text for status in statuses)

    monkeypatch.setattr("depthcue.training.data.samples.dequantise", lambda *_: None)
    train(dataset, tmp_path / "live", tiny_dino)
    stored, live = (read_log(tmp_path / run)[-2]["loss"] for run in ("stored", "live"))
    assert stored == pytest.approx(live, rel=0.01) and stored != live


def test_a_longer_or_shorter_run_stores_no_view_twice(folder_set, rooms, tiny_dino, tmp_path):
    dataset = folder_set(tmp_path, rooms())
    fresh = shutil.copytree(dataset, tmp_path / "fresh")
    for run, steps in ("extended", 8), ("extended", 12), ("shorter", 4):  # 2, 3 and 1 views
        train(dataset, tmp_path / run, tiny_dino.with_settings({"steps": steps}))
    train(fresh, tmp_path / "long", tiny_dino.with_settings({"steps": 12}))
    frame = open_dataset(dataset).frames("train")[0]
    *parts, whole = (
        variant.tables[frame.sequence.info.name].read_row(frame.row)
        for location in (dataset, fresh)
        for variant in stored_variants(open_dataset(location))
    )
    assert [sorted(part) for part in parts] == [["view_0", "view_1"], ["view_2"]]
    added, expected = (dequantise(torch.tensor(each["view_2"])) for each in (parts[1], whole))
    assert (added - expected).abs().mean() < 0.01 * expected.std()


def test_a_short_run_stores_nothing_and_the_whole_encoder_can_learn(streets, tiny_dino, tmp_path):
    for run, blocks in ("last", 1), ("whole", None):
        train(
            streets, tmp_path / run, tiny_dino.with_settings({"steps": 1, "tuned_blocks": blocks})
        )
    assert not (streets / "cues").exists()
    published = timm.models.load_state_dict(tiny_dino.architecture.weights)[
        "blocks.0.mlp.fc1.weight"
    ]
    last, whole = (
        load_model(tmp_path / run).network.body.encoder.network.blocks[0].mlp["fc1"].weight
        for run in ("last", "whole")
    )
    assert torch.equal(last, published) and not torch.equal(whole, published)


def test_a_read_only_data_set_trains_and_sky_is_taught_with_any_loss(
    folder_set, rooms, tiny_dino, tmp_path, monkeypatch
):
    def refuse(*_):
        raise PermissionError("read-only")

    monkeypatch.setattr("depthcue.cues.storage.add_variant", refuse)
    train(
        folder_set(tmp_path, rooms()), tmp_path / "run", tiny_dino.with_settings({"loss": "silog"})
    )
    assert read_log(tmp_path / "run")[-2]["sky"] > 0


def test_it_has_no_ceiling_and_takes_any_size(streets, tiny_dino, tmp_path):
    train(streets, tmp_path / "run", tiny_dino.with_settings({"steps": 1}))
    model = load_model(tmp_path / "run")
    model.network.body.head.bias.data[0] = 5
    for size in (1, 1), (7, 99), (900, 31):
        depth = model.predict(np.zeros((*size, 3), np.uint8))
        assert depth.shape == size and depth.min() > 5 * model.depth.maximum


def test_dpt_starts_able_to_go_both_ways(small_recipe):
    network = DepthNetwork(small_recipe("dpt").architecture, {"I": 3}, DepthRange(3, 10))
    weights = network.body.head.weight
    assert weights.min() < 0 < weights.max()


def test_it_clearly_beats_the_mean_depth_map_in_real_rooms(depthcue, sample_data):
    for number, room in enumerate(sorted((sample_data / "nyu_unscaled/train").iterdir())[::2]):
        for file in sorted(room.iterdir())[:4]:
            folder = Path("nyu", "test" if number % 5 == 0 else "train", room.name)
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, folder)
    depthcue("dataset", "import", "folder", "nyu", "set", "--depth-scale=unknown", "--protocol=nyu")
    assert depthcue("train", "set", "--out=run", "--steps=60", "--set=patches=130").code == 0
    found = json.loads(depthcue("evaluate", "run", "set", "--json").out)
    assert found["abs_rel"] < 0.75 * found["baseline"]["abs_rel"]
    assert found["delta1"] > 0.1 + found["baseline"]["delta1"]


def test_it_clearly_beats_the_mean_depth_map_in_real_streets(sample_data, tmp_path):
    kitti, dataset = sample_data / "kitti", tmp_path / "set"
    import_kitti(kitti / "raw", dataset, kitti / "annotated")
    train(dataset, tmp_path / "run", make_recipe("dino", "small", {"steps": 60, "patches": 130}))
    found = evaluate(tmp_path / "run", dataset, ScoringOptions())
    assert found.metrics["abs_rel"] < 0.75 * found.baseline["abs_rel"]
