import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.core.geometry import Intrinsics, fast_median, project, transform, unproject


def test_ninety_degrees_see_as_far_sideways_as_forward():
    camera = Intrinsics.from_fov((480, 640), 90)
    assert project(np.array([5.0, 0, 5]), camera) == pytest.approx([639.5, 239.5])


@given(st.floats(10, 150), st.integers(1, 20), st.integers(1, 20), st.floats(0.1, 250))
def test_a_pixel_projects_back_onto_itself(fov, height, width, metres):
    camera = Intrinsics.from_fov((height, width), fov)
    points = unproject(np.full((height, width), metres), camera)
    assert points[..., 2] == pytest.approx(metres)
    assert np.allclose(project(points, camera), np.stack(np.indices((height, width))[::-1], -1))


def test_holes_and_sky_have_no_point():
    points = unproject(np.array([[0, np.inf, 2]]), Intrinsics(1, 1, 0, 0))
    assert np.isnan(points[0, :2]).all() and points[0, 2].tolist() == [4, 0, 2]


def test_a_transform_turns_and_then_moves():
    pose = np.array([[0, 0, 1, 10], [0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 0, 1.0]])
    assert transform(np.array([0, 0, 2.0]), pose).tolist() == [12, 0, 0]


@given(st.lists(st.floats(0, 1000, width=32) | st.just(np.inf), min_size=1, max_size=600))
def test_the_fast_median_is_numpys(values):
    values = np.array(values, np.float32)
    before = values.copy()
    assert fast_median(values) == np.median(values) and np.array_equal(values, before)
