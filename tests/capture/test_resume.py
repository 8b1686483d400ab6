"""However a recording is interrupted or shared, it ends as an unbroken one does."""

import _thread
import errno
import json
import signal
import subprocess
import sys
import time

import pytest

from depthcue.capture import record
from depthcue.capture.city import CityServer, Faults
from depthcue.capture.unrealcv.connection import Connection, ConnectionLost
from depthcue.core.errors import DepthcueError
from depthcue.datasets import open_dataset
from depthcue.datasets.table import Table

FRAMES = 3 * 41


def contents(location):
    dataset = open_dataset(location)
    frames = dataset.frames("train")
    arrays = [(f.id, f.rgb.tobytes(), f.depth.tobytes(), f.pose.tobytes()) for f in frames]
    return dataset.catalogue, [sequence.info for sequence in frames.sequences], arrays


def at_frame(number, action):
    """A report that acts once so many frames are done."""
    return lambda status: action() if status.done == number else None


@pytest.fixture(scope="module")
def unbroken(small_plan, tmp_path_factory):
    location = tmp_path_factory.mktemp("unbroken") / "city.zarr"
    assert record(small_plan(), location).frames == FRAMES
    return location


@pytest.fixture
def location(tmp_path):
    return tmp_path / "city.zarr"


@pytest.fixture
def resumes(engine, small_plan, location, unbroken):
    """Resumes, compares with the unbroken run, and returns how many frames it had to take."""

    def resume():
        engine.faults = Faults()
        summary = record(small_plan(), location, [engine.address])
        assert contents(location) == contents(unbroken)
        return summary.recorded

    return resume


def test_after_an_engine_crash(small_plan, location, resumes):
    with CityServer() as doomed, pytest.raises(ConnectionLost, match="again to resume"):
        record(small_plan(), location, [doomed.address], at_frame(76, doomed.close))
    assert open_dataset(location).frames("train").missing == 2 * 41
    assert resumes() == FRAMES - 41 - 32


def test_after_a_dropped_connection(engine, small_plan, location, resumes):
    def drop():
        engine.faults = Faults(drop_after=0)

    with pytest.raises(ConnectionLost, match="dropped the connection"):
        record(small_plan(), location, [engine.address], at_frame(90, drop))
    assert resumes() == 41


def test_after_ctrl_c(engine, small_plan, location, resumes):
    def press():
        _thread.interrupt_main()
        time.sleep(1)  # until the main thread has noticed

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    with pytest.raises(KeyboardInterrupt):
        record(small_plan(), location, [engine.address], at_frame(50, press))
    engine.level.collect_garbage()
    assert len(engine.level.cameras) == 1 and engine.level.weather.fog == 0
    assert resumes() == 2 * 41


def test_after_a_kill(engine, small_plan, location, resumes):
    script = (
        "import sys, time; from depthcue.capture import Plan, record\n"
        "def hang(status):\n"
        "    if status.done == 75: print(flush=True); time.sleep(60)\n"
        "record(Plan.model_validate_json(sys.argv[1]), sys.argv[2], [sys.argv[3]], hang)"
    )
    arguments = [small_plan().model_dump_json(), location, "{}:{}".format(*engine.address)]
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, cwd=location.parent
    ) as process:
        assert process.stdout.readline()
        process.kill()
    assert len(engine.level.cameras) == 2  # nothing was undone
    assert FRAMES - 41 - 32 <= resumes() <= FRAMES - 41


def test_after_a_full_disk(engine, small_plan, location, resumes, monkeypatch):
    write_shard = Table.write_shard

    def fill_up(table, shard, *data):
        if "fog" in table.location:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_shard(table, shard, *data)

    with monkeypatch.context() as patch, pytest.raises(DepthcueError, match="Free some disk"):
        patch.setattr(Table, "write_shard", fill_up)
        record(small_plan(), location, [engine.address])
    assert resumes() == 2 * 41


def test_after_the_camera_sticks(engine, small_plan, location, resumes):
    def stick():
        engine.faults = Faults(stuck_camera=True)

    with pytest.raises(DepthcueError, match="camera is stuck"):
        record(small_plan(), location, [engine.address], at_frame(50, stick))
    assert resumes() == 2 * 41


def test_a_recording_is_not_continued_in_other_streets(engine, small_plan, location, monkeypatch):
    with pytest.raises(ZeroDivisionError):
        record(small_plan(), location, [engine.address], at_frame(50, lambda: 1 / 0))
    before = contents(location)
    with CityServer(seed=1) as rebuilt:
        monkeypatch.setattr(rebuilt.level.city, "seed", 0)  # the level's name stays
        with pytest.raises(DepthcueError, match="started in another version of the built-in city"):
            record(small_plan(), location, [rebuilt.address])
        assert contents(location) == before
        record(small_plan(), location, [engine.address])
        assert record(small_plan(), location, [rebuilt.address]).frames == FRAMES


def test_a_finished_recording_is_left_alone(small_plan, unbroken):
    summary = record(small_plan(), unbroken)
    assert (summary.recorded, summary.frames) == (0, FRAMES)


def test_two_engines_share_the_passes(engine, small_plan, location, unbroken):
    with CityServer() as second:
        record(small_plan(), location, [engine.address, second.address])
    assert contents(location) == contents(unbroken)
    assert abs(engine.ticks - second.ticks) < 2 * 41  # neither took all three


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"camera": {"fov": 80}}, "camera"),
        ({"yaws": (0, 30, 180, 200)}, "yaws"),
        ({"seed": 5}, "seed"),
        ({"paths": [{"name": "renamed", "waypoints": [[160, 100], [160, 140]]}]}, "paths"),
        ({"conditions": [{"name": name} for name in ("day", "fog", "night")]}, "commands"),
    ],
)
def test_a_changed_plan_is_refused(engine, small_plan, unbroken, change, named):
    before = (unbroken / "zarr.json").read_text()
    with pytest.raises(DepthcueError, match=f"another plan.*{named}"):
        record(small_plan(**change), unbroken, [engine.address])
    assert json.loads(before) == json.loads((unbroken / "zarr.json").read_text())


def test_no_night_frame_is_labelled_day(engine, small_plan, location):
    """Without brightness ranges, it is the stored look that gives night away."""
    plan = small_plan(conditions=[{"name": "day"}])
    with CityServer() as doomed, pytest.raises(ConnectionLost):
        record(plan, location, [doomed.address], at_frame(50, doomed.close))
    with Connection(engine.address) as connection:
        connection.ask_all(["vset /object/DirectionalLight_0/rotation 30 0 0"])
    with pytest.raises(DepthcueError, match="day no longer looks as it did"):
        record(plan, location, [engine.address])
    assert len(open_dataset(location).frames()) == 41


def test_a_permanent_condition_can_be_mended_and_resumed(engine, small_plan, location):
    day, _, night = small_plan().conditions
    night = night.model_dump() | {"permanent": True, "brightness": (0, 255)}
    wrong = small_plan(conditions=[day, night | {"commands": ["vrun night on"]}], yaws=[0, 9, 18])
    with pytest.raises(DepthcueError, match="commands for night changed nothing"):
        record(wrong, location, [engine.address])
    engine.faults = Faults(lasting_night=True)
    mended = small_plan(conditions=[day, night], yaws=[0, 9, 18])
    with pytest.raises(ZeroDivisionError):
        record(mended, location, [engine.address], at_frame(120, lambda: 1 / 0))
    assert engine.level.weather.sun[0] > 0
    assert record(mended, location, [engine.address]).recorded == 9
