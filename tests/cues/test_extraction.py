import os
import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
import xarray
from distributed import LocalCluster

from depthcue.core.cluster import Cluster
from depthcue.core.errors import DepthcueError
from depthcue.cues import extract_cues, load_cue
from depthcue.cues.catalogue import configure_cues
from depthcue.cues.storage import CueReader, stored_variants
from depthcue.datasets import open_dataset
from depthcue.datasets.table import Table

HERE = Cluster(workers=1)


def assert_stored_equals_computed(location, letters):
    dataset = open_dataset(location)
    cues = [load_cue(letter, location) for letter in letters]
    reader = CueReader(dataset, cues, dataset.frames())
    for frame in dataset.frames().evenly_spaced(12):
        for cue, stored in zip(cues, reader(frame), strict=True):
            np.testing.assert_equal(stored, cue.encode(frame.rgb))


def test_a_local_cluster_starts_by_itself_and_leaves_no_trace(streets, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert extract_cues(streets, "NLB", Cluster(workers=2)).computed == 116
    assert "OMP_NUM_THREADS" not in os.environ
    assert_stored_equals_computed(streets, "NLB")


def test_a_scheduler_runs_one_task_a_shard(streets, tiny_backbone):
    options = {"processes": False, "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", **options) as cluster:
        cues = configure_cues("RB", {"R.backbone": tiny_backbone})
        extract_cues(streets, cues, Cluster(cluster.scheduler_address))
        assert cluster.workers[0].state.executed_count == 7  # 36, 36, 36 and 8 frames, by 32
    assert_stored_equals_computed(streets, "RB")


def test_a_scheduler_that_is_not_there(streets, monkeypatch):
    monkeypatch.setattr("depthcue.core.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as unused, pytest.raises(DepthcueError, match="No dask scheduler"):
        unused.bind(("127.0.0.1", 0))
        extract_cues(streets, "B", Cluster(f"127.0.0.1:{unused.getsockname()[1]}"))
    assert extract_cues(streets, "B", HERE).computed == 116


def test_only_what_is_missing_is_added(streets, tiny_backbone):
    cues = configure_cues("RB", {"R.backbone": tiny_backbone})
    first = extract_cues(streets, cues, HERE)
    next(streets.glob("cues/R/*/frames/*0001*/status/c.1")).unlink()
    dataset = open_dataset(streets)
    with pytest.raises(DepthcueError, match=r"cues extract .* --cues R$"):
        CueReader(dataset, first.cues, dataset.frames())
    statuses = []
    assert extract_cues(streets, cues, HERE, statuses.append).computed == 4
    assert {status.text for status in statuses} == {"Extracting R"}
    assert_stored_equals_computed(streets, "RB")


def test_a_damaged_shard_names_itself_and_does_not_cost_the_rest(streets):
    shard = next(streets.glob("sequences/*0001*/rgb/c.1.*"))
    whole = shard.read_bytes()
    shard.write_bytes(whole[:100])
    with pytest.raises(DepthcueError, match=r"0001_image_02/rgb/c\.1\.0\.0\.0 is damaged"):
        extract_cues(streets, "B", HERE)
    shard.write_bytes(whole)
    assert extract_cues(streets, "B", HERE).computed == 4


def test_variants_stand_side_by_side(streets, tiny_backbone):
    for patches in 6, 12, 6:
        settings = {"R.backbone": tiny_backbone, "R.patches": str(patches)}
        last = extract_cues(streets, configure_cues("r", settings), HERE)
        assert load_cue("relative-size", streets).patches == patches
    assert last.computed == 0


@pytest.mark.filterwarnings("error")
def test_xarray_opens_a_data_set_with_cues(trained):
    tree = xarray.open_datatree(trained.dataset, engine="zarr", consolidated=False)
    variant = tree[f"cues/R/{tree['cues/R'].attrs['default']}"]
    assert variant["frames/2011_09_26_drive_0002_image_02/features"].shape[::3] == (8, 32)


@pytest.mark.parametrize(
    ("letters", "changes", "problem"),
    [
        ("RX", {}, "no cue 'X'"),
        ("", {}, "No cue"),
        ("B", {"patches": 9}, "not a setting of"),
        ("R", {"R.colour": 9}, "no setting 'colour'"),
        ("R", {"R.patches": "many"}, "'many' is not a valid value"),
    ],
)
def test_mistakes_are_named(letters, changes, problem):
    with pytest.raises(DepthcueError, match=problem):
        configure_cues(letters, changes)


def test_blank_is_the_thesis_constant():
    blank = load_cue("N")(np.zeros((5, 7, 3), np.uint8))
    assert blank.shape == (5, 7, 1) and blank.dtype == np.float32 and np.allclose(blank, 100)


def test_extracting_again_without_settings_keeps_the_variant(streets, street_masks):
    (chosen,) = extract_cues(streets, configure_cues("A", {"segmenter": street_masks}), HERE).cues
    assert extract_cues(streets, "A", HERE).cues[0].fingerprint == chosen.fingerprint


def test_classes_are_listed_without_reading_a_frame_again(streets, street_masks, monkeypatch):
    def extract():
        read.clear(), statuses.clear()
        cues = configure_cues("F", {"segmenter": street_masks})
        return extract_cues(streets, cues, HERE, statuses.append).unknown_classes

    original, read, statuses = Table.read, [], []
    monkeypatch.setattr(
        Table, "read", lambda self, name, row: read.append(name) or original(self, name, row)
    )
    assert extract() == {"F": ["Gizmo"]} and "names" not in read
    # Shards that were merged, or stored by an earlier release, are read once.
    lost, cut = sorted(streets.glob("cues/masks/*/frames/*0001*/names/classes.*"))
    lost.unlink(), cut.write_text('["Ca')
    assert extract() == {"F": ["Gizmo"]} and read.count("names") == 36
    assert statuses[-1].text == "Listing classes"
    assert extract() == {"F": ["Gizmo"]} and read == []


def test_a_variant_whose_folder_was_deleted_is_extracted_again(folder_set, rooms, tmp_path):
    dataset = folder_set(tmp_path, rooms())
    first = extract_cues(dataset, "B")
    shutil.rmtree(Path(dataset, "cues/B", first.cues[0].fingerprint))
    assert extract_cues(dataset, "B").computed == first.computed > 0
    assert len(stored_variants(open_dataset(dataset))) == 1
