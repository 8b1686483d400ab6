import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch

from depthcue.core.cluster import Cluster
from depthcue.core.errors import DepthcueError
from depthcue.cues import configure_cues, extract_cues, load_cue
from depthcue.datasets import open_dataset, read_instances
from depthcue.datasets.splitting.make_splits import make_splits
from depthcue.models import load_model
from depthcue.models.architectures.live import LiveCues
from depthcue.models.saving import load_live
from depthcue.training import fit_live, live_recipe, train
from depthcue.training.data.sources import open_sources
from depthcue.training.tasks.live_targets import (
    LiveCueTargets,
    recorded_object_values,
    recorded_sequences,
)

TINY = {"encoder": "test_resnet", "pretrained": False, "width": 16, "batch_size": 4}
SETTINGS = [f"--set={name}={value}" for name, value in TINY.items()]


@pytest.fixture(scope="module")
def live(trained, street_masks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    dataset = shutil.copytree(trained.dataset, folder / "streets.zarr")
    extract_cues(
        dataset,
        configure_cues("FO", {"segmenter": street_masks, "method": "contours"}),
        Cluster(workers=1),
    )
    changes = {"steps": 120, "mirror": False, "brightness": None, "learning_rate": 0.01}
    fit_live([dataset], folder / "live", live_recipe("small", TINY | changes))
    return SimpleNamespace(dataset=dataset, folder=folder / "live")


def test_it_gives_the_stored_cues_of_a_frame_that_it_has_not_seen(live):
    rgb = open_dataset(live.dataset).frames("test")[0].rgb
    cues = LiveCues(load_live(live.folder)[0], "RFO", frame_height=len(rgb))
    found = cues(torch.tensor(rgb).permute(2, 0, 1)[None].float())[0].permute(1, 2, 0).numpy()
    features = load_cue("R", live.dataset)(rgb)
    assert np.mean((found[..., :32] - features) ** 2) < features.var((0, 1)).mean()
    car, bus, road = found[28, 24, 32:], found[10, 64, 32:], found[37, 88, 32:]
    assert car[:3] == pytest.approx([1.5, 1.8, 4.4], rel=0.4) and road.max() < 0.5
    assert bus[2] > 1.5 * car[2] and bus[3] > car[3] + 0.4  # longer, and a layer behind


def test_training_stores_no_cues_and_exports_one_graph_from_rgb(depthcue, live, streets):
    folder = shutil.copytree(live.folder, "live")
    command = "train", streets, "--live", folder, "--model", "pix2pix", "--out", "run"
    done = depthcue(*command, "--steps", 4, "--set", "width=2", "--set", "snapshot_every=4")
    assert done.code == 0, done.err
    before = load_live(folder)[0].state_dict()
    shutil.rmtree(folder)
    assert json.loads(depthcue("evaluate", "run", streets, "--json").out)["inputs"] == "IRFO (live)"
    assert not (streets / "cues").exists()
    model = load_model("run")
    after = model.network.live.network.state_dict()
    assert all(torch.equal(before[name], after[name]) for name in before)

    exported = json.loads(depthcue("export", "run", "--onnx", "depth.onnx", "--json").out)
    rgb = open_dataset(streets).frames()[0].rgb
    assert exported["image"] == "any size"
    inputs = {"image": rgb, "focal": np.zeros(1, np.float32)}
    (metres,) = onnxruntime.InferenceSession("depth.onnx").run(None, inputs)
    assert np.allclose(metres, model.predict(rgb), rtol=1e-3)
    assert depthcue("train", streets, "--from", "run", "--out", "tuned", "--steps", 1).code == 0
    assert load_model("tuned").inputs.live == "RFO"


def test_live_and_stored_cues_go_together_and_any_size_will_do(live, small_recipe, tmp_path):
    recipe = small_recipe("pix2pix", steps=1, live=str(live.folder))
    train(live.dataset, tmp_path, recipe, "IBO")
    model = load_model(tmp_path)
    assert (model.inputs.letters, model.inputs.layout) == ("IOB", {"I": 3, "B": 1})
    for size in (1, 1), (301, 77):
        assert model.network.live(torch.zeros(1, 3, *size)).shape == (1, 1, *size)


def test_a_run_keeps_the_cues_that_it_started_with(live, street_masks, tmp_path):
    dataset = shutil.copytree(live.dataset, tmp_path / "streets.zarr")
    recipe = live_recipe("small", TINY | {"steps": 1})
    fit_live([dataset], tmp_path / "run", recipe)
    other = configure_cues("O", {"segmenter": street_masks, "method": "lower-box"})
    extract_cues(dataset, other, Cluster(workers=1))
    assert fit_live([dataset], tmp_path / "run", recipe).steps == 1


def test_its_scenes_cannot_become_test_scenes(live, streets, small_recipe, tmp_path):
    (scene, *_) = open_dataset(streets).frames("train").scenes
    make_splits(streets, hold_out={"test": scene}, replace=True)
    with pytest.raises(DepthcueError, match=f"split 'test' of streets.zarr: {scene}"):
        train(streets, tmp_path / "run", small_recipe("pix2pix", live=str(live.folder)))
    with pytest.raises(DepthcueError, match="scenes of the split 'test'"):
        fit_live([live.dataset, streets], tmp_path / "live", live_recipe("small", TINY))


def test_recorded_objects_teach_their_own_size_and_order(city):
    pairs = 0
    for frame in open_dataset(city).frames("train"):
        (labels, table), (instances, things) = recorded_object_values(frame), read_instances(frame)
        sizes = np.array([[0, 0, 0], *(thing.size for thing in things)])[instances]
        assert np.allclose(table[labels, 0][labels > 0], sizes[..., 2][labels > 0])
        assert not table[labels[-1, 128]].any()  # the road
        kinds = np.array(["", *(thing.kind for thing in things)])[instances]
        # Where a lamp is drawn just below a building's pixel, it stands in front of it.
        before = (kinds[1:] == "StreetLamp") & (kinds[:-1] == "Building")
        ranks = table[labels, 3]
        assert (ranks[1:][before] <= ranks[:-1][before]).sum() >= 0.8 * before.sum()
        pairs += (ranks[1:][before] < ranks[:-1][before]).sum()
    assert pairs > 10


def test_a_capture_and_other_frames_teach_together(depthcue, live, city):
    capture = shutil.copytree(city, "city")
    done = depthcue("cues", "fit", "live", live.dataset, capture, "--steps", 2, *SETTINGS)
    assert done.code == 0, done.err
    assert [each.name for each in Path("city/cues").iterdir() if each.is_dir()] == ["R"]
    sources = open_sources([live.dataset, capture], "train")
    assert load_live("live")[1].scenes == sources[0].frames.scenes | {"BuiltInCity_0/avenue"}
    teachers = LiveCueTargets(
        sources, [load_cue(k, live.dataset) for k in "RFO"], recorded_sequences(sources), print
    )
    detected, recorded = (teachers(each.frames[0])[1]["table"][:, 4] for each in sources)
    assert detected.tolist() == [0, 1, 1, 1] and recorded.all()


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("train DATASET --out run --live LIVE --inputs IB", "--inputs IRFO"),
        ("train DATASET --out run --live nowhere", "`depthcue cues fit live` as --out"),
        ("train DATASET --out run --live LIVE --from RUN", "Only one of"),
        ("train DATASET --out run --live RUN", "train --from"),
        ("evaluate LIVE DATASET", "train --live"),
    ],
)
def test_mistakes_are_named(depthcue, live, trained, command, advice):
    names = {"DATASET": live.dataset, "LIVE": live.folder, "RUN": trained.run}
    done = depthcue(*[names.get(word, word) for word in command.split()])
    assert done.code == 1 and advice in done.err and not Path("run").exists()
