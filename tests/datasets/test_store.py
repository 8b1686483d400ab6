import subprocess
import sys
import tempfile
from dataclasses import replace

import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.errors import DepthcueError
from depthcue.core.geometry import Intrinsics
from depthcue.datasets import open_dataset
from depthcue.datasets.frames import SequenceInfo
from depthcue.datasets.spans import from_spans, to_spans
from depthcue.datasets.splitting.splits import Split
from depthcue.datasets.writer import POSE, write_dataset

INFO = SequenceInfo("walk", "town/high-street", (6, 8), "capture", Intrinsics(8, 8, 3.5, 2.5))


def noise(rows, size=INFO.size, seed=0):
    random = np.random.default_rng(seed)
    return {
        "rgb": random.integers(0, 256, (rows, *size, 3), np.uint8),
        "depth": random.integers(0, 65536, (rows, *size), np.uint16),
        "pose": random.normal(size=(rows, 4, 4)),
    }


def write(location, data, info=INFO, kept=None, stop_after=None):
    rows = len(data["rgb"])
    kept = np.ones(rows, bool) if kept is None else kept
    with write_dataset(location) as writer:
        table = writer.add_sequence(info, [f"frame {i}" for i in range(rows)], {"pose": POSE})
        shards = table.missing_shards()[:stop_after]
        for shard in shards:
            span = table.shard_rows(shard)
            table.write_shard(shard, {name: data[name][span] for name in data}, kept[span])
        if stop_after is None:
            writer.publish([info.name], {"train": Split({info.name: range(0, rows, 2)})})
    return shards


@pytest.fixture
def store(tmp_path):
    location = tmp_path / "größe [1] .zarr"
    write(location, noise(70))
    return location


@given(st.integers(1, 70), st.tuples(st.integers(1, 9), st.integers(1, 9)), st.integers(0, 99))
def test_what_goes_in_comes_out(rows, size, seed):
    data = noise(rows, size, seed)
    kept = np.random.default_rng(seed).random(rows) < 0.8
    with tempfile.TemporaryDirectory() as folder:
        write(folder, data, replace(INFO, size=size), kept)
        dataset = open_dataset(folder)
        assert [frame.id for frame in dataset.frames()] == [f"frame {i}" for i in kept.nonzero()[0]]
        assert len(dataset.frames("train")) == kept[::2].sum()
        for frame in dataset.frames():
            stored = data["depth"][frame.row]
            assert np.array_equal(frame.rgb, data["rgb"][frame.row])
            assert np.array_equal(frame.pose, data["pose"][frame.row])
            assert np.array_equal(frame.depth, np.where(stored == 65535, np.inf, stored / 256))


@given(st.sets(st.integers(0, 60)))
def test_spans_hold_any_rows(rows):
    assert from_spans(to_spans(list(rows))).tolist() == sorted(rows)


def test_zero_is_no_measurement_and_the_largest_value_is_sky(tmp_path):
    data = {name: np.zeros_like(values) for name, values in noise(2).items()}
    data["depth"][1, 0, :2] = 65535, 384
    write(tmp_path, data)
    frames = open_dataset(tmp_path).frames()
    assert not frames[0].rgb.any() and not frames[0].depth.any()
    assert frames[-1].depth[0, :3].tolist() == [np.inf, 1.5, 0]
    assert frames[1].depth.dtype == np.float32 and frames[1].intrinsics == INFO.intrinsics


@pytest.mark.filterwarnings("error")
def test_plain_zarr_and_xarray_read_it(store):
    data = noise(70)
    assert np.array_equal(zarr.open_group(store, mode="r")["sequences/walk/rgb"][:], data["rgb"])
    walk = xarray.open_datatree(store, engine="zarr", consolidated=False)["sequences/walk"]
    assert walk["depth"].dims == ("frame", "y", "x") and walk["depth"].units_per_metre == 256
    assert np.array_equal(walk["depth"], data["depth"])
    assert walk.frame_id.values[3] == "frame 3"


def test_it_works_at_a_url():
    write("memory://bucket/set.zarr", noise(40))
    assert np.array_equal(
        open_dataset("memory://bucket/set.zarr").frames()[39].rgb, noise(40)["rgb"][39]
    )


def test_an_unfinished_sequence_is_hidden_and_resumes(tmp_path):
    write(tmp_path, noise(70), stop_after=1)
    with pytest.raises(DepthcueError, match="unfinished"):
        open_dataset(tmp_path)
    assert write(tmp_path, noise(70)) == [1, 2]
    write(tmp_path, noise(70), replace(INFO, name="other"), stop_after=1)
    assert len(open_dataset(tmp_path).frames()) == 70


@pytest.mark.parametrize("file", ["rgb/c.1.0.0.0", "status/c.1"])
def test_a_vanished_shard_is_an_error_and_is_written_again(store, file):
    (store / "sequences/walk" / file).unlink()
    with pytest.raises(DepthcueError, match=r"Shard 1 .* missing"):
        _ = open_dataset(store).frames()[40].rgb
    assert write(store, noise(70)) == [1]
    assert np.array_equal(open_dataset(store).frames()[40].rgb, noise(70)["rgb"][40])


def test_no_flipped_bit_or_cut_goes_unnoticed(store):
    shard = store / "sequences/walk/rgb/c.0.0.0.0"
    whole = np.frombuffer(shard.read_bytes(), np.uint8)
    frames = open_dataset(store).frames()[:32]
    for position in np.random.default_rng(0).integers(0, len(whole), 20):
        flipped = whole.copy()
        flipped[position] ^= 4
        for damaged in flipped, whole[:position]:
            shard.write_bytes(damaged)
            with pytest.raises(DepthcueError, match=r"c\.0\.0\.0\.0 is damaged"):
                _ = [frame.rgb for frame in frames]


def test_a_recording_is_never_replaced(tmp_path):
    write(tmp_path, noise(70), stop_after=1)
    with pytest.raises(DepthcueError, match="other files or settings"):
        write(tmp_path, noise(70), replace(INFO, origin={"spacing": 2}))


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    for location in tmp_path, tmp_path / "thesis.tex":
        with pytest.raises(DepthcueError, match="not a depthcue data set"):
            write(location, noise(1))
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.tex"]


def test_a_mistyped_path_is_not_created(tmp_path):
    with pytest.raises(DepthcueError, match="no depthcue data set"):
        open_dataset(tmp_path / "typo.zarr")
    assert not any(tmp_path.iterdir())


def test_a_newer_format_is_refused_by_name(store):
    zarr.open_group(store).attrs["format_version"] = 99
    with pytest.raises(DepthcueError, match="format version 99"):
        open_dataset(store)


def test_a_second_writer_is_refused_until_the_first_dies(store):
    script = (
        "import sys; from depthcue.datasets.writer import write_dataset\n"
        "with write_dataset(sys.argv[1]): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, store], cwd=store, **pipes) as first:
        first.stdout.readline()
        with pytest.raises(DepthcueError, match="Another process"):
            write(store, noise(70))
        first.kill()
    assert write(store, noise(70)) == []
