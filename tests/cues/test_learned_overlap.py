"""O learns which object is in front, in rooms where the contours point the wrong way."""

import json
import shutil

import numpy as np
import pytest

from depthcue.core.cluster import Cluster
from depthcue.core.images import write_png
from depthcue.core.progress import silent
from depthcue.cues import configure_cues, extract_cues, load_cue
from depthcue.cues.base import encode_cues
from depthcue.cues.catalogue import describe_cue, restore_cue
from depthcue.datasets import open_dataset
from depthcue.datasets.importers import FolderSettings, import_folder
from depthcue.datasets.splitting.make_splits import make_splits
from depthcue.datasets.splitting.splits import Split
from depthcue.datasets.writer import write_dataset
from depthcue.workflows.experiments import running
from depthcue.workflows.experiments.grids import Arm, Grid

HERE = Cluster(workers=1)
LABELS = np.zeros((56, 84), np.uint8)
LABELS[14:56, :42], LABELS[14:42, 42:70] = 1, 2  # a large, low shelf and a lamp


def depth_maps(room):
    """The lamp is nearer, and so darker. Each frame has its own unit, and holes as lidar has."""
    random = np.random.default_rng(list(room.encode()))
    depth = np.choose(LABELS, [5.0, 4.0, 1.0])
    return [depth * unit * (random.random(depth.shape) > 0.2) for unit in (0.3, 1, 8)]


@pytest.fixture(scope="module")
def _shelves(folder_set, tmp_path_factory):
    root = tmp_path_factory.mktemp("shelves")
    rooms = {room: depth_maps(room) for room in ("train/a", "train/b", "val/c", "test/d")}
    dataset = folder_set(root, rooms, depth_scale="unknown")
    for frame in open_dataset(dataset).frames():
        write_png(root / f"masks/{frame.id}.png", LABELS)
    (root / "masks/labels.json").write_text('["background", "shelf", "lamp"]')
    return root


@pytest.fixture
def shelves(_shelves, tmp_path):
    return shutil.copytree(_shelves / "set.zarr", tmp_path / "shelves.zarr")


@pytest.fixture
def settings(_shelves, tiny_backbone):
    return {"segmenter": f"masks:{_shelves}/masks", "backbone": tiny_backbone}


def ranks(cue, dataset):
    frame = open_dataset(dataset).frames()[0]
    return encode_cues([cue], frame.rgb, frame)[0]["ranks"][:2].tolist()


def test_the_default_learns_the_order_from_the_training_rooms(depthcue, shelves, settings):
    def share_in_order(**changes):
        done = extract_cues(shelves, configure_cues("O", settings | changes), HERE)
        scores = json.loads(depthcue("cues", "score", shelves, "--split", "test", "--json").out)
        return scores["scores"][0]["value"], done.computed

    assert share_in_order() == (1, 12)
    assert share_in_order(method="contours") == (0, 12)
    assert share_in_order() == (1, 0)
    stored = load_cue("O", shelves)
    assert stored.scenes == open_dataset(shelves).frames("train").scenes
    assert stored.seen.find_overlap(open_dataset(shelves).frames("train"))
    assert ranks(stored, shelves) == [2, 1]


def test_a_split_that_holds_out_its_rooms_gets_a_new_order_on_the_same_masks(shelves, settings):
    extract_cues(shelves, configure_cues("O", settings), HERE)
    rooms = sorted(open_dataset(shelves).frames("train").rows.items(), key=lambda r: r[0].info.name)
    with write_dataset(shelves) as writer:
        writer.replace_splits(
            {
                name: Split({room.info.name: rows})
                for name, (room, rows) in zip(("other-train", "other-test"), rooms, strict=True)
            }
        )
    (cue,) = extract_cues(shelves, "O", HERE, fit_on="other-train").cues
    assert cue.segmenter == settings["segmenter"]
    assert cue.scenes == open_dataset(shelves).frames("other-train").scenes


def test_fit_on_a_subset_learns_from_its_frames_alone(shelves, settings):
    extract_cues(shelves, configure_cues("O", settings), HERE)
    make_splits(shelves, subsets=[50])
    (cue,) = extract_cues(shelves, "O", HERE, fit_on="train-50").cues
    assert sum(map(len, cue.seen.pictures.values())) == 3  # of the 6 training frames


def test_the_whole_split_does_not_keep_the_fit_of_a_subset(shelves, settings):
    make_splits(shelves, subsets=[50])
    extract_cues(shelves, configure_cues("O", settings), HERE, fit_on="train-50")
    (cue,) = extract_cues(shelves, "O", HERE).cues
    assert sum(map(len, cue.seen.pictures.values())) == 6


def test_without_training_depth_it_orders_by_contours(_shelves, shelves, settings, tmp_path):
    (unfitted,) = configure_cues("O", settings)
    assert ranks(unfitted.prepared(), shelves) == [1, 2]
    for split in "train", "test":
        photos, said = tmp_path / f"photos-{split}", []
        write_png(photos / split / "a/0.png", open_dataset(shelves).frames()[0].rgb)
        import_folder(photos, dataset := tmp_path / f"{split}.zarr", FolderSettings())
        masks = shutil.copytree(_shelves / "masks", tmp_path / f"masks-{split}")
        write_png(masks / f"{open_dataset(dataset).frames()[0].id}.png", LABELS)
        cues = configure_cues("O", settings | {"segmenter": f"masks:{masks}"})
        (cue,) = extract_cues(dataset, cues, HERE, said.append).cues
        assert cue.method == "contours" and "no training frames with depth" in str(said)


def test_fit_from_shares_the_order_and_keeps_the_masks(
    depthcue, shelves, settings, streets, street_masks
):
    def extracted(*options):
        shared = "--fit-from", shelves, "--workers", 1
        done = depthcue("cues", "extract", streets, "--cues", "O", *shared, *options)
        assert done.code == 0, done.err
        return load_cue("O", streets)

    (origin,) = extract_cues(shelves, configure_cues("O", settings), HERE).cues
    assert not extracted("--segmenter", street_masks, "--set", "method=lower-box").has_probe
    cue = extracted()
    assert (cue.segmenter, cue.scenes) == (street_masks, origin.scenes)
    assert np.array_equal(cue.fit.arrays["probe"], origin.fit.arrays["probe"])


def test_an_order_that_was_stored_without_the_newer_settings_stays(shelves, settings):
    (cue,) = configure_cues("O", {"segmenter": settings["segmenter"], "method": "contours"})
    cue = cue.prepared()
    older = {k: cue.settings[k] for k in ("segmenter", "confidence", "method", "inpainter")}
    name = cue.digest(older, cue.source.fingerprint)
    stages = [cue.source.fingerprint, name]
    stored = describe_cue(cue) | {"settings": older, "fingerprint": name, "stages": stages}
    opened = restore_cue(stored, {})
    assert opened.fingerprint == name and not opened.awaits_fit
    assert ranks(opened, shelves) == [1, 2]


def test_an_experiment_on_less_data_learns_the_order_from_that_data_alone(shelves, settings):
    extract_cues(shelves, configure_cues("O", settings))
    make_splits(shelves, subsets=[50])
    dataset = open_dataset(shelves)
    for data, frames in (50, 3), (100, 6):
        arm = Arm("pix2pix", "IO", data, "small", "", {}, {})
        (cue,) = running._inputs(arm, dataset, "train", "cpu", silent).cues
        assert sum(map(len, cue.seen.pictures.values())) == frames


def test_an_experiment_resumes_with_the_order_that_it_started_with(shelves, settings, tmp_path):
    (old,) = extract_cues(shelves, configure_cues("O", settings | {"method": "contours"})).cues
    (new,) = extract_cues(shelves, configure_cues("O", settings)).cues
    (tmp_path / "run.json").write_text(json.dumps({"cues": {"O": old.fingerprint}}))
    arguments = Arm("pix2pix", "IO", 100, "small", "", {}, {}), open_dataset(shelves), "train"
    for runs, expected in ([tmp_path], old), ([tmp_path / "not begun"], new):
        (cue,) = running._inputs(*arguments, "cpu", silent, runs).cues
        assert cue.fingerprint == expected.fingerprint


def test_an_experiment_fits_on_a_subset_that_it_has_just_made(
    shelves, settings, tmp_path, monkeypatch
):
    tasks = []
    monkeypatch.setattr(running, "run_shards", lambda _, some, **__: tasks.extend(some))
    grid = Grid("half", [Arm("pix2pix", "IO", 50, "small", "", {}, settings)], seeds=[0])
    running.run_experiment(grid, shelves, tmp_path / "out", cluster=HERE)
    ((cue,),) = (task.inputs.cues for task in tasks)
    assert sum(map(len, cue.seen.pictures.values())) == 3
