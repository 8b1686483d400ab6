"""Copies of training pictures, renamed, fewer, resized and saved as JPEG, are found everywhere."""

import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import zarr

from depthcue.core.errors import DepthcueError
from depthcue.cues import configure_cues, extract_cues
from depthcue.datasets import Frames, open_dataset
from depthcue.datasets.fingerprints import image_fingerprint
from depthcue.datasets.importers import FolderSettings, import_folder
from depthcue.datasets.leaks import UsedFrames, learn_from, refuse_shared_images
from depthcue.datasets.splitting.make_splits import make_splits
from depthcue.evaluation import ScoringOptions, evaluate
from depthcue.evaluation.cue_scores import score_cues
from depthcue.training import train
from depthcue.workflows.cue_reuse import reuse_fitted_cues
from depthcue.workflows.maintenance import merge_datasets

KITCHEN, HALL, PORCH, YARD = (range(start, start + 3) for start in (0, 10, 20, 30))


def picture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)
    return cv2.resize(coarse, (128, 96), interpolation=cv2.INTER_CUBIC)


def imported(root, name, folders):
    """`folders` numbers each one's pictures. A "copy" has small JPEGs, which may be "mirrored"."""
    for folder, seeds in folders.items():
        size, suffix = ((80, 60), "jpg") if "copy" in folder else ((128, 96), "png")
        (place := root / name / folder).mkdir(parents=True)
        for number, seed in enumerate(seeds):
            rgb = np.fliplr(picture(seed)) if "mirrored" in folder else picture(seed)
            cv2.imwrite(place / f"{number}_rgb.{suffix}", cv2.resize(rgb, size))
            depth = np.linspace(5000, 1000, size[1])[:, None].repeat(size[0], 1)
            cv2.imwrite(place / f"{number}_depth.png", depth.astype(np.uint16))
    import_folder(root / name, root / f"{name}.zarr", FolderSettings(depth_scale=1000))
    return root / f"{name}.zarr"


def as_written_before_fingerprints(dataset):
    for folder in dataset.glob("sequences/*/fingerprint"):
        shutil.rmtree(folder)
        group = zarr.open_group(folder.parent, mode="r+")
        layout = {k: v for k, v in group.attrs["table"].items() if k != "has_fingerprints"}
        group.update_attributes({"table": layout})
    return dataset


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("leaks")


@pytest.fixture(scope="module")
def house(root):
    return imported(root, "house", {"train/kitchen": KITCHEN, "val/hall": HALL})


@pytest.fixture(scope="module")
def copied(root):
    """Its test split holds one of the house's training pictures."""
    return imported(root, "other", {"train/yard": YARD, "test/copy": [20, KITCHEN[2]]})


@pytest.fixture(scope="module")
def recipe(small_recipe):
    return small_recipe("pix2pix", steps=1, batch_size=2)


@pytest.fixture(scope="module")
def run(root, house, recipe):
    train(house, root / "run", recipe)
    return root / "run"


def test_an_import_is_refused_and_names_a_pair(tmp_path):
    with pytest.raises(DepthcueError, match=r"train/kitchen/1_rgb and \S+/test/copy/0_rgb are"):
        imported(tmp_path, "a", {"train/kitchen": KITCHEN, "test/copy": KITCHEN[1:2]})
    shutil.rmtree(tmp_path / "a/test/copy")
    assert len(open_dataset(imported(tmp_path, "a", {"test/hall": HALL})).frames()) == 6


def test_a_split_cannot_part_a_picture_from_its_copy(tmp_path):
    dataset = imported(tmp_path, "a", {"train/kitchen": KITCHEN, "train/copy": KITCHEN[1:]})
    before = open_dataset(dataset)
    with pytest.raises(DepthcueError, match="train and test would share an image"):
        make_splits(dataset, hold_out={"test": min(before.frames("train").scenes)})
    assert open_dataset(dataset).catalogue == before.catalogue


def test_a_merge_is_refused_before_it_copies(house, copied, tmp_path):
    with pytest.raises(DepthcueError, match="would share an image"):
        merge_datasets([house, copied], tmp_path / "both")
    assert not list(tmp_path.glob("both/sequences/*/rgb"))


def test_one_run_cannot_learn_what_another_of_its_data_sets_holds_out(
    house, copied, recipe, tmp_path
):
    with pytest.raises(DepthcueError, match=r"'test' of other.zarr: \S+/1_rgb is a copy .*kitchen"):
        train([house, copied], tmp_path / "run", recipe)


def test_a_run_and_its_descendants_are_not_scored_on_copies(run, copied, recipe, tmp_path):
    clean = imported(tmp_path, "clean", {"train/yard": YARD, "test/porch": PORCH})
    train(clean, tmp_path / "child", recipe, start_from=run)
    chosen = imported(tmp_path, "chosen", {"test/copy": HALL[:1]})
    for each in run, tmp_path / "child":
        assert evaluate(each, clean).seen_in is None
        with pytest.raises(DepthcueError, match=r"saw in training: other/test/copy/1_rgb is a"):
            evaluate(each, copied)
        with pytest.raises(DepthcueError, match="saw in validation"):
            evaluate(each, chosen)
    with pytest.raises(DepthcueError, match="is a copy"):
        train(copied, tmp_path / "other child", recipe, start_from=run)


def test_a_mirrored_copy_is_neither_imported_nor_scored(run, tmp_path):
    with pytest.raises(DepthcueError, match="would share an image"):
        imported(tmp_path, "a", {"train/mirrored copy": KITCHEN[1:2], "test/kitchen": KITCHEN})
    with pytest.raises(DepthcueError, match="saw in training"):
        evaluate(run, imported(tmp_path, "b", {"test/mirrored copy": KITCHEN[1:2]}))


def test_scoring_a_copy_of_the_training_split_is_labelled(run, tmp_path):
    dataset = imported(tmp_path, "a", {"train/copy": KITCHEN})
    assert evaluate(run, dataset, ScoringOptions("train")).seen_in == "training"


def test_a_fitted_cue_remembers_its_pictures(house, copied, tiny_backbone, recipe, tmp_path):
    first, second = (shutil.copytree(each, tmp_path / each.name) for each in (house, copied))
    cues = configure_cues("R", {"R.backbone": tiny_backbone})
    extract_cues(first, cues)
    extract_cues(second, reuse_fitted_cues(str(first), cues))
    with pytest.raises(DepthcueError, match="is a copy"):
        train(second, tmp_path / "run", recipe, "IR")
    with pytest.raises(DepthcueError, match="is a copy"):
        score_cues(second)


def test_data_sets_without_fingerprints_are_checked_alike(run, copied, tmp_path, monkeypatch):
    older = as_written_before_fingerprints(shutil.copytree(copied, tmp_path / "older"))
    (tmp_path / "file").touch()
    monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "file")  # no cache can be written
    before = sorted(older.rglob("*"))
    with pytest.raises(DepthcueError, match="is a copy"):
        evaluate(run, older)
    assert sorted(older.rglob("*")) == before
    import_folder(copied.with_suffix(""), older, FolderSettings(depth_scale=1000))  # it resumes
    merge_datasets([older], tmp_path / "merged")
    assert len(list(tmp_path.glob("merged/sequences/*/fingerprint/c.*"))) == 2


def test_zarr_reads_the_fingerprints_and_damaged_ones_are_computed_again(house, tmp_path):
    frames = open_dataset(shutil.copytree(house, tmp_path / "set")).frames("train")
    right = [image_fingerprint(frame.rgb) for frame in frames]
    (file,) = tmp_path.glob(f"set/sequences/{frames.sequences[0].info.name}/fingerprint/c.*")
    assert np.array_equal(zarr.open_array(file.parent)[:], right)
    file.write_bytes(bytes(4) + file.read_bytes()[4:])
    assert np.array_equal(frames.fingerprints, right)


def test_a_record_survives_json_and_holds_each_picture_once(house, copied):
    frames, test = open_dataset(house).frames("train"), open_dataset(copied).frames("test")
    seen = learn_from(
        frames, {"the first frame": Frames.from_frames(test[:1])}, UsedFrames.from_frames(frames)
    )
    again = UsedFrames.from_plain(json.loads(json.dumps(seen.to_plain())))
    assert [len(each) for each in again.pictures.values()] == [3] and again.find_overlap(test)


def test_the_paths_of_one_plan_are_told_apart_by_name_and_those_of_two_by_picture(city):
    (sequence,) = (frames := open_dataset(city).frames("train")).sequences

    def twin(**origin):
        info = replace(sequence.info, scene="elsewhere", origin=sequence.info.origin | origin)
        return Frames({replace(sequence, info=info): frames.rows[sequence]})

    refuse_shared_images({"train": frames, "test": twin()})
    assert UsedFrames.from_frames(frames).find_overlap(twin()) is None
    assert "is a copy" in UsedFrames.from_frames(frames).find_overlap(twin(paths="another plan"))
