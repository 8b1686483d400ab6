"""Every writer, stopped at random moments, ends as an unbroken one does.

A copy of its folder, taken just before one of its writes, is what a kill would have left.
"""

import errno
import os
import random
import shutil
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from filelock import FileLock

from depthcue.core.errors import DepthcueError
from depthcue.core.tensor_files import read_tensors
from depthcue.cues.storage import CueReader, load_cue
from depthcue.datasets import open_dataset
from depthcue.models import load_model
from depthcue.training import train

MOMENTS, EARLY_MOMENTS = 4, 24
WRITERS = {
    "import": "dataset import kitti raw OUT --workers 1",
    "extract": "cues extract OUT --cues B --workers 1",
    "split": "dataset split OUT --subsets 50",
    "merge": "dataset merge set --out OUT --workers 1",
    "export": "dataset export set --out OUT --every 4 --workers 1",
    "train": "train set --out OUT --model pix2pix --steps 4 --set width=2 --set snapshot_every=2",
    "predict": "predict RUN photos --out OUT",
}
listeners, one_at_a_time = [], threading.RLock()


def _tell_listeners(event, arguments):
    if listeners and (event == "os.rename" or (event == "open" and arguments[2] & os.O_CREAT)):
        with one_at_a_time:
            listeners[0](str(arguments[0]))


sys.addaudithook(_tell_listeners)


@contextmanager
def before_writes(folder, act):
    """Calls `act` with the number of each write into the folder, and yields their list."""
    writes = []

    def listen(path):
        if Path(path).absolute().is_relative_to(folder):
            writes.append(path)
            act(len(writes))

    listeners.append(listen)
    try:
        yield writes
    finally:
        listeners.clear()


def contents(folder):
    if (folder / "model.safetensors").exists():
        return {k: v.tolist() for k, v in read_tensors(folder / "model.safetensors")[0].items()}
    files = (
        path
        for path in folder.rglob("*")
        if path.is_file() and "lock" not in str(path.relative_to(folder))
    )
    return {p.relative_to(folder): p.read_bytes() for p in files if p.suffix != ".partial"}


def readable(folder):
    """All that a reader is given of a data set."""
    found = {}
    with suppress(DepthcueError):
        dataset = open_dataset(folder)
        found |= {f.id: f.rgb.tobytes() + f.depth.tobytes() for f in dataset.frames()}
        blur = CueReader(dataset, [load_cue("B", folder)], dataset.frames())
        found |= {("B", f.id): [x.tobytes() for x in blur(f)[0].values()] for f in dataset.frames()}
    return found


@pytest.fixture(params=WRITERS)
def writer(request, depthcue, kitti_tree, trained, tmp_path, monkeypatch):
    """Runs one writer's command into a folder of that name."""
    monkeypatch.setattr("depthcue.datasets.writer._SHARD_FRAMES", 3)
    monkeypatch.setattr("depthcue.training.engine.loop.CHECKPOINT_SECONDS", 0)
    kitti_tree(Path("raw"), {1: 5, 2: 2})
    depthcue("dataset", "import", "kitti", "raw", "set")
    shutil.copytree(next(Path("raw").glob("*/*0002_sync/image_02/data")), "photos")

    def write(name):
        if request.param in ("extract", "split") and not Path(name).exists():
            paused, listeners[:] = listeners[:], []
            shutil.copytree("set", name)
            listeners[:] = paused
        names = {"OUT": name, "RUN": trained.run}
        return depthcue(*[names.get(word, word) for word in WRITERS[request.param].split()])

    with before_writes(tmp_path / "größe 1", lambda _: None) as writes:
        assert write("größe 1").code == 0
    moments = random.Random(0).sample(range(1, len(writes) + 1), min(MOMENTS, len(writes)))
    if request.param in ("import", "extract"):  # their first writes lay out groups, concurrently
        moments += sorted({*range(1, EARLY_MOMENTS + 1)} - {*moments})
    return write, moments, tmp_path / "größe 1"


def test_after_a_kill(writer, tmp_path):
    write, moments, unbroken = writer

    def copy(number):
        if number in moments:
            with suppress(FileNotFoundError):
                shutil.copytree("doomed", f"killed {number}")

    with before_writes(tmp_path / "doomed", copy):
        write("doomed")
    for left in (tmp_path / f"killed {number}" for number in moments):
        for half_written in filter(Path.is_file, left.rglob("*.partial")):
            os.truncate(half_written, half_written.stat().st_size // 2)
        assert readable(left).items() <= readable(unbroken).items()
        done = write(left)
        assert done.code == 0, done.err
        assert contents(left) == contents(unbroken)


def test_after_a_full_disk(writer, tmp_path):
    write, moments, unbroken = writer
    for moment in moments[:2]:

        def fill_up(number, moment=moment):
            if number >= moment:
                raise OSError(errno.ENOSPC, "No space left on device")

        with before_writes(folder := tmp_path / f"full {moment}", fill_up):
            failed = write(folder)
        assert failed.code == 1 and "disk space" in failed.err
        assert readable(folder).items() <= readable(unbroken).items()
        assert write(folder).code == 0
        assert contents(folder) == contents(unbroken)


def test_a_second_writer_is_refused(writer, tmp_path, monkeypatch):
    write, _, unbroken = writer
    second = []

    acquire = FileLock.acquire

    def start_another(lock):
        acquire(lock)
        monkeypatch.setattr(FileLock, "acquire", acquire)
        second.append(write("shared"))

    monkeypatch.setattr(FileLock, "acquire", start_another)
    assert write("shared").code == 0
    assert "Another process is writing" in second[0].err
    assert contents(tmp_path / "shared") == contents(unbroken)


def flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[-100] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(("damaged", "step"), [("checkpoint.*", 3), ("checkpoint*", 1)])
def test_a_damaged_checkpoint_costs_only_its_steps(
    streets, small_recipe, tmp_path, monkeypatch, damaged, step
):
    monkeypatch.setattr("depthcue.training.engine.loop.CHECKPOINT_SECONDS", 0)
    recipe, statuses = small_recipe("pix2pix", steps=5, snapshot_every=5), []
    train(streets, tmp_path / "unbroken", recipe)
    with pytest.raises(ZeroDivisionError):
        train(streets, tmp_path / "run", recipe, report=lambda status: 1 / (status.done != 3))
    for file in (tmp_path / "run").glob(damaged):
        flip_a_bit(file)
    train(streets, tmp_path / "run", recipe, report=statuses.append)
    assert next(status.done for status in statuses if status.total) == step
    assert contents(tmp_path / "run") == contents(tmp_path / "unbroken")
    flip_a_bit(tmp_path / "run/model.safetensors")
    with pytest.raises(DepthcueError, match="is damaged"):
        load_model(tmp_path / "run")
