"""The recorder beside the usual UnrealCV loop, and beside rendering alone.

It is timed from its first frame to its last write, with the checks of every frame: the preflight
is paid once, however long the recording. The engine that ticks runs in a process of its own,
as Unreal does.
"""

import io
import re
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
import pytest
import unrealcv

from depthcue.capture import city_plan, record
from depthcue.capture.city import City, View, Weather, render
from depthcue.datasets import open_dataset

SIZES = pytest.mark.parametrize("size", [(144, 256), (480, 853)], ids=str)
SETTLING = pytest.mark.parametrize("settle", [0, 2])
FRAMES = 129  # the first is not timed


def avenue(size, settle=0, frames=FRAMES, spacing=1.0):
    waypoints = [[160, 40], [160, 40 + (frames - 1) * spacing]]
    return city_plan(
        yaws=[0],
        paths=[{"name": "avenue", "waypoints": waypoints, "spacing": spacing}],
        conditions=[{"name": "day"}],
        camera={"height": size[0], "width": size[1], "settle": settle},
    )


def views(size):
    places = [(16000, 4000 + 100 * row, 170) for row in range(FRAMES)]
    return [View(location=place, rotation=(0, 90, 0), size=size) for place in places]


def time_recorder(benchmark, plan, location, engines=()):
    started = threading.Event()
    with ThreadPoolExecutor(1) as thread:
        job = thread.submit(record, plan, location, engines, lambda it: it.done and started.set())
        job.add_done_callback(lambda _: started.set())
        started.wait()
        summary = benchmark.pedantic(job.result)
    frames, city = open_dataset(location).frames(), City()
    pairs = list(zip(frames, views(plan.camera.size), strict=True))[::16]
    same = [np.array_equal(frame.rgb, render(city, view, Weather()).rgb) for frame, view in pairs]
    benchmark.extra_info["frames/s"] = round((FRAMES - 1) / benchmark.stats["median"], 1)
    benchmark.extra_info["taken again"] = summary.retaken
    benchmark.extra_info["equal to the render"] = f"{sum(same)} of {len(same)}"


@contextmanager
def serving(*options):
    script = "from depthcue.cli.capture import app; app()"
    command = [sys.executable, "-P", "-c", script, "serve", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield "127.0.0.1", int(re.search(r":(\d+)", process.stderr.readline())[1])
        finally:
            process.kill()


@pytest.fixture
def ticking():
    with serving("--tick-rate", "30") as address:
        yield address


@SIZES
@SETTLING
@pytest.mark.filterwarnings("ignore")  # the published client warns of a command that is absent
def test_peer_loop_at_30_hz(benchmark, ticking, tmp_path, size, settle):
    benchmark.group = f"capture at 30 Hz, {size[1]}x{size[0]}, {settle} settling"
    client = unrealcv.Client(ticking)
    assert client.connect()
    client.request("vset /cameras/spawn")
    client.request("vrun r.AllowOcclusionQueries 0")  # or the city would draw its frames twice
    client.request(f"vset /camera/1/size {size[1]} {size[0]}")

    def loop(views):
        for number, view in enumerate(views):
            client.request("vset /camera/1/location {} {} {}".format(*view.location))
            client.request("vset /camera/1/rotation {} {} {}".format(*view.rotation))
            for _ in range(settle + 1):
                png = client.request("vget /camera/1/lit png")
            depth = np.load(io.BytesIO(client.request("vget /camera/1/depth npy")))
            (tmp_path / f"{number}.png").write_bytes(png)
            stored = np.minimum(depth * 2.56, 65535).astype(np.uint16)
            assert cv2.imwrite(str(tmp_path / f"{number}.depth.png"), stored)

    first, *others = views(size)
    loop([first])
    benchmark.pedantic(loop, (others,))
    client.disconnect()


@SIZES
@SETTLING
def test_recorder_at_30_hz(benchmark, ticking, tmp_path, size, settle):
    benchmark.group = f"capture at 30 Hz, {size[1]}x{size[0]}, {settle} settling"
    time_recorder(benchmark, avenue(size, settle), tmp_path / "city.zarr", [ticking])


@SIZES
def test_peer_rendering_alone(benchmark, size):
    benchmark.group = f"recording the city against rendering it, {size[1]}x{size[0]}"
    city, (first, *others) = City(), views(size)
    render(city, first, Weather())
    benchmark.pedantic(lambda: all(render(city, view, Weather()) for view in others))


@SIZES
def test_recording_the_city(benchmark, tmp_path, size):
    benchmark.group = f"recording the city against rendering it, {size[1]}x{size[0]}"
    time_recorder(benchmark, avenue(size), tmp_path / "city.zarr")


def test_memory_does_not_grow_with_the_recording(tmp_path, capsys):
    peaks = {}
    for frames in (200, 2000):
        tracemalloc.start()
        with serving() as address:
            record(avenue((144, 256), 0, frames, 0.125), tmp_path / str(frames), [address])
        peaks[frames] = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    with capsys.disabled():
        print("\nThe recorder's peak MB, by frames:", peaks)  # noqa: T201
    assert peaks[2000] < 1.2 * peaks[200]
