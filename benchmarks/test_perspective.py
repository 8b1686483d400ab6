"""Cue L against one Canny and one HoughLinesP. The thesis's script takes 14 times as long as those.

The settings were chosen on frames 5, 8, 11 and 14 of the drive, and on the city of seed 1. The
quality figures come from other frames and another city. A fallback counts as a miss.
"""

from itertools import cycle, product

import cv2
import numpy as np
import pytest

from depthcue.capture.city import City, View, Weather, render
from depthcue.core.images import read_rgb
from depthcue.cues.perspective import Perspective

pytestmark = pytest.mark.usefixtures("one_thread")

# The peer's time follows the number of sharp edges, so it is quickest on the last three.
SCENES = {
    "streets": "kitti/raw/*/*/image_02/data/*.png",
    "an open road": "kitti_object/training/image_2/000001.png",
    "rooms": "nyu/densedepth/nyu2_test/*_colors.png",
    "a plain room": "rgbd/hololens/images/*.png",
}
DRIVE = "kitti/raw/2011_09_26/2011_09_26_drive_0001_sync/image_02/data"
THESIS_POINT = np.array([637, 184])  # where the thesis's script puts it in the whole frames
WEATHERS = Weather(), Weather(sun=(30, 30, 0)), Weather(fog=0.05)


@pytest.fixture(params=SCENES)
def frames(request, benchmark, sample_data):
    benchmark.group = f"cue L on {request.param}, one thread (peer: one Canny and one Hough pass)"
    return [read_rgb(path) for path in sorted(sample_data.glob(SCENES[request.param]))[:20]]


def test_perspective_peer(benchmark, frames):
    greys = [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in frames]
    blurred = cycle([cv2.GaussianBlur(grey, (3, 3), 0) for grey in greys])

    def detect():
        # The first of the script's five passes, with its arguments as OpenCV receives them.
        cv2.HoughLinesP(cv2.Canny(next(blurred), 40, 200), 1, np.pi / 180, 20, minLineLength=10)

    benchmark.pedantic(detect, rounds=100, warmup_rounds=1)


def test_perspective(benchmark, frames):
    each, cue = cycle(frames), Perspective()
    benchmark.pedantic(lambda: cue(next(each)), rounds=100, warmup_rounds=1)


@pytest.mark.parametrize("detector", ["regions", "lsd"])
def test_accuracy(benchmark, kitti_frames, sample_data, detector):
    each, cue = cycle(kitti_frames), Perspective(detector)
    benchmark.group = f"cue L with the detector {detector}"
    benchmark.pedantic(lambda: cue(next(each)), rounds=100, warmup_rounds=1)
    pixels = np.array(list(errors_on_crops(cue, sample_data)))
    figures = {"crops within 25 px": f"{(pixels < 25).sum()} of {len(pixels)}"}
    for height, width in (480, 853), (144, 256):
        degrees = np.array(list(errors_in_city(cue, (height, width))))
        figures[f"city at {width}x{height}"] = (
            f"{(degrees < 2).sum()} of {len(degrees)} within 2 deg, median {np.median(degrees):.2f}"
        )
    benchmark.extra_info |= figures
    assert (pixels < 25).mean() > 0.95


def errors_on_crops(cue, sample_data):
    """Pixels from the map's maximum to the thesis's point, in crops that hold it off-centre."""
    random = np.random.default_rng(0)
    for frame in 6, 7, 9, 10, 12, 13:
        rgb = read_rgb(sample_data / DRIVE / f"{frame:010}.png")
        for _ in range(50):
            near, far = random.integers((40, 360), (240, 600))
            left, right = random.permutation([near, far]) * (-1, 1) + THESIS_POINT[0]
            top, bottom = random.integers((0, 280), (140, 376))
            crop = rgb[top:bottom, left:right]
            gradient = cue(crop)
            row, column, _ = np.unravel_index(gradient.argmax(), gradient.shape)
            error = np.linalg.norm(THESIS_POINT - (left + column, top + row))
            yield np.inf if cue.encode(crop)["fallback"] else error


def errors_in_city(cue, size):
    """Degrees from the point found to the street's direction, with the camera turned aside."""
    city, random = City(), np.random.default_rng(0)
    for weather, axis, side, _ in product(WEATHERS, (0, 1), (-1, 1), range(5)):
        street, across = np.eye(3)[[axis, 1 - axis]]
        location = street * random.uniform(0, 48000) + across * 8000 * random.integers(7)
        rotation = random.uniform(-12, 12), 90 * axis + side * random.uniform(5, 35), 0
        view = View((*location[:2], 170), rotation, size)
        stored = cue.encode(render(city, view, weather).rgb)
        ray = view.rays() @ (*stored["point"], 1)
        error = np.degrees(np.arccos(ray @ street / np.linalg.norm(ray)))
        yield np.inf if stored["fallback"] else error
