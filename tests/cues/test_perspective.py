import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.capture.city import City, View, Weather, render
from depthcue.core.images import read_rgb
from depthcue.cues.catalogue import restore_cue
from depthcue.cues.lines.line_segments import grow_segments
from depthcue.cues.perspective import Perspective

DRIVE = "kitti/raw/2011_09_26/2011_09_26_drive_0001_sync/image_02/data"
THESIS_POINT = np.array([637, 184])  # where the thesis's script puts it in that drive's frames 5-14
BORDERS = (20, 55, 125, 160, 215, 320)  # degrees from x towards y


def corridor(size, point, borders=BORDERS):
    """Light and dark wedges that meet at a point."""
    rgb = np.full((*size, 3), 60, np.uint8)
    for start, stop in zip(borders[::2], borders[1::2], strict=True):
        angles = np.radians(np.linspace(start, stop, 4))
        rim = point + 3 * max(size) * np.column_stack([np.cos(angles), np.sin(angles)])
        outline = np.rint(np.vstack([point, rim]) * 16).astype(np.int32)
        cv2.fillPoly(rgb, [outline], (190, 190, 190), cv2.LINE_AA, shift=4)
    return rgb


def stored_as(point, degrees):
    return {"point": np.float32(point), "rays": np.radians(np.float32(degrees))}


def peak(gradient):
    row, column, _ = np.unravel_index(gradient.argmax(), gradient.shape)
    return np.array([column, row])


@pytest.mark.parametrize("size", [(144, 256), (375, 1242), (900, 500), (3000, 4000)])
@pytest.mark.parametrize("place", [(0.25, 0.3), (0.7, 0.6)])
def test_finds_the_point_and_rays_of_a_corridor(size, place):
    point = np.multiply(place, size[::-1])
    stored = Perspective().encode(corridor(size, point))
    assert not stored["fallback"]
    assert np.linalg.norm(stored["point"] - point) < 0.005 * np.hypot(*size)
    assert np.degrees(np.unique(stored["rays"])) == pytest.approx(BORDERS, abs=1.5)


@given(st.integers(6, 75), st.sampled_from([1, -1]))
def test_a_straight_edge_is_one_segment_on_its_line(degrees, side):
    normal = np.array([np.sin(np.radians(degrees)), side * np.cos(np.radians(degrees))])
    distances = (np.dstack(np.indices((60, 80))[::-1]) - (40, 30)) @ normal
    grey = np.rint(120 + 80 * np.tanh(distances)).astype(np.uint8)
    (ends,) = grow_segments(grey, np.radians(3), np.radians(78))
    assert np.abs((ends - (40, 30)) @ normal).max() < 0.3
    assert np.linalg.norm(ends[1] - ends[0]) > 58


def test_a_cue_that_was_stored_without_a_detector_keeps_opencvs():
    name = Perspective().digest({}, None)
    stored = {"letter": "L", "version": 1, "settings": {}, "fingerprint": name, "stages": [name]}
    cue = restore_cue(stored | {"fit": None}, {})
    assert (cue.detector, cue.fingerprint) == ("lsd", name) and Perspective().fingerprint != name
    assert cue.encode(corridor((144, 256), (80, 60)))["point"] == pytest.approx((80, 60), abs=1)


def test_finds_the_point_in_a_faint_picture():
    faint = 200 + corridor((240, 320), (90, 100)) // 30
    assert Perspective().encode(faint)["point"] == pytest.approx((90, 100), abs=2)


def test_the_two_sides_of_a_painted_line_make_one_ray():
    rgb = np.zeros((300, 400, 3), np.uint8)
    headings = np.column_stack([np.cos(np.radians(BORDERS)), np.sin(np.radians(BORDERS))])
    for heading in headings:
        start, stop = np.rint(np.add((150, 140), np.outer((40, 400), heading))).astype(int)
        cv2.line(rgb, start, stop, (255, 255, 255), 2, cv2.LINE_AA)
    rays = np.unique(Perspective().encode(rgb)["rays"])
    assert np.degrees(rays) == pytest.approx(BORDERS, abs=1.5)


@pytest.mark.parametrize(
    "rgb",
    [
        np.full((200, 300, 3), 100, np.uint8),
        cv2.blur(np.random.default_rng(0).integers(0, 256, (200, 300, 3), np.uint8), (7, 7)),
        np.dstack([np.indices((200, 300)).sum(axis=0) // 20 % 2 * 255] * 3).astype(np.uint8),
        corridor((200, 300), (-40, 90), (-30, -20, -10, 10, 20, 35)),
        corridor((200, 300), (100, 90), (30, 140)),
    ],
    ids=["flat", "clutter", "parallel lines", "point outside", "one corner"],
)
def test_too_little_perspective_gives_a_pyramid_on_the_centre(rgb):
    assert Perspective().encode(rgb)["fallback"]
    rows, columns = np.indices((200, 300))
    pyramid = 1 - np.maximum(np.abs(rows - 99.5) / 100, np.abs(columns - 149.5) / 150)
    assert Perspective()(rgb)[..., 0] == pytest.approx(pyramid, abs=0.02)


def test_a_wedge_falls_with_the_summed_distance_to_its_rays():
    gradient = Perspective().decode(stored_as((30, 40), (0, 90, 200, 290)), (120, 200))[..., 0]
    rows, columns = np.indices((120, 200))
    distances = (rows - 40) + (columns - 30)
    expected = 1 - distances / distances.max()
    assert gradient[42:, 32:] == pytest.approx(expected[42:, 32:], abs=0.01)


def test_opposite_rays_leave_a_peak_and_not_a_ridge():
    gradient = Perspective().decode(stored_as((100, 60), (0, 60, 120, 180)), (120, 200))
    assert np.abs(np.argwhere(gradient[..., 0] > 0.9) - (60, 100)).max() < 50


@given(
    st.tuples(st.floats(0, 1241), st.floats(0, 374)),
    st.lists(st.integers(0, 359), min_size=4, max_size=16),
)
def test_the_map_is_small_and_peaks_at_the_point(point, degrees):
    gradient = Perspective().decode(stored_as(point, sorted(degrees)), (375, 1242))
    assert (gradient.shape, gradient.dtype) == ((94, 311, 1), np.float32)
    assert (gradient.max(), gradient.min() >= 0) == (1, True)
    assert 4 * peak(gradient) + 1.5 == pytest.approx(point, abs=4)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 99))
def test_any_size_gives_the_same_values_in_range_every_time(height, width, seed):
    rgb = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    gradient = Perspective()(rgb)
    assert (gradient.shape, gradient.dtype) == ((height, width, 1), np.float32)
    assert ((gradient >= 0) & (gradient <= 1)).all()
    assert np.array_equal(gradient, Perspective()(rgb))


def test_a_fallback_is_stored_in_the_same_shapes_as_a_point():
    found, empty = Perspective().encode(corridor((144, 256), (80, 60))), Perspective().empty((9, 9))
    for name, array in found.items():
        assert (array.shape, array.dtype) == (empty[name].shape, empty[name].dtype)


@pytest.mark.parametrize("frame", range(5, 15))
def test_agrees_with_the_thesis_on_off_centre_crops_of_kitti(sample_data, frame):
    rgb = read_rgb(sample_data / DRIVE / f"{frame:010}.png")
    for (left, right), top in itertools.product([(0, 900), (400, 1242), (520, 1000)], (0, 100)):
        crop = rgb[top:, left:right]
        assert not Perspective().encode(crop)["fallback"]
        assert np.linalg.norm(peak(Perspective()(crop)) - THESIS_POINT + (left, top)) < 25


@pytest.fixture(scope="module")
def city():
    return City()


@pytest.mark.parametrize("size", [(144, 256), (480, 853)])
@pytest.mark.parametrize(
    "weather",
    [Weather(), Weather(sun=(30, 30, 0)), Weather(fog=0.05)],
    ids=["day", "night", "fog"],
)
def test_points_along_the_citys_streets(city, weather, size):
    errors = []
    for step, (pitch, yaw) in enumerate([(-8, -30), (6, -15), (0, 12), (10, 20), (-5, 28)]):
        view = View((2000 + 5000 * step, 8000, 170), (pitch, yaw, 0), size)
        stored = Perspective().encode(render(city, view, weather).rgb)
        along, *aside = view.rays() @ (*stored["point"], 1)  # the street runs along X
        errors.append(np.inf if stored["fallback"] else np.arctan2(np.hypot(*aside), along))
    assert np.degrees(np.median(errors)) < 1
