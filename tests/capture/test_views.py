"""Unreal's axes and encodings, against geometry and the plugin's formats."""

import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from depthcue.capture.planning import polylines
from depthcue.capture.shots import Viewpoint
from depthcue.capture.unrealcv.decoding import decode_depth, decode_image
from depthcue.core.errors import DepthcueError

angles = st.floats(-360, 360)
lines = st.lists(
    st.tuples(st.integers(-20, 20), st.integers(-20, 20), st.just(0)), min_size=2, max_size=5
).map(lambda points: np.array(points, float))


@given(angles, angles, angles)
def test_a_pose_is_a_right_handed_rotation(pitch, yaw, roll):
    pose = Viewpoint((1, 2, 3), pitch, yaw, roll).pose
    assert np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3))
    assert np.linalg.det(pose[:3, :3]) == pytest.approx(1)
    assert pose[:, 3].tolist() == [1, -2, 3, 1]


@pytest.mark.parametrize(
    ("turn", "right", "forward"),
    [
        ({}, (0, -1, 0), (1, 0, 0)),
        ({"yaw": 90}, (-1, 0, 0), (0, -1, 0)),
        ({"pitch": 90}, (0, -1, 0), (0, 0, 1)),
        ({"roll": 90}, (0, 0, -1), (1, 0, 0)),
    ],
)
def test_yaw_turns_right_pitch_looks_up_and_roll_lowers_the_right_side(turn, right, forward):
    pose = Viewpoint((0, 0, 0), **turn).pose
    assert np.allclose(pose[:3, 0], right) and np.allclose(pose[:3, 2], forward)


def test_views_are_compared_as_rotations():
    assert Viewpoint((0, 0, 0), yaw=270).is_close_to(Viewpoint((0, 0, 0), yaw=-90))
    assert not Viewpoint((0, 0, 0), yaw=270).is_close_to(Viewpoint((0, 0, 0), yaw=269))


def test_pixels_are_read_from_behind_the_stray_bytes_of_a_bitmap():
    header = (b"BM" + bytes(16) + struct.pack("<ii", 2, -1)).ljust(54, b"\0")
    bmp = header + struct.pack("<i", 2) + bytes([1, 2, 3, 0, 4, 5, 6, 255])
    assert decode_image(bmp, (1, 2)).tolist() == [[[3, 2, 1], [6, 5, 4]]]
    with pytest.raises(DepthcueError, match="1x2 pixels"):
        decode_image(bmp, (2, 1))


def test_depth_becomes_metres_and_the_end_of_float16_becomes_sky():
    npy = io.BytesIO()
    np.save(npy, np.array([[250, 65472, 65504, np.inf, np.nan]], np.float32))
    assert np.allclose(decode_depth(npy.getvalue(), (1, 5)), [2.5, 654.72, np.inf, np.inf, np.inf])
    with pytest.raises(DepthcueError, match="depth map"):
        decode_depth(npy.getvalue()[:-1], (1, 5))


def test_a_walk_turns_corners_and_skips_repeated_waypoints():
    line = np.array([[0, 0, 0], [3, 0, 0], [3, 0, 0], [3, 4, 3]], float)
    positions, headings = polylines.walk(line, np.array([0, 2, 5.5, 8]))
    assert np.allclose(positions, [[0, 0, 0], [2, 0, 0], [3, 2, 1.5], [3, 4, 3]])
    assert headings.tolist() == [0, 0, 90, 90]


@given(lines, lines)
def test_the_gap_between_lines_is_that_between_their_nearest_points(one, other):
    shares = np.linspace(0, 1, 120)[:, None, None]
    a, b = ((x[:-1] + shares * np.diff(x, axis=0)).reshape(-1, 3) for x in (one, other))
    sampled = np.linalg.norm(a[:, None] - b, axis=-1).min()
    assert sampled - 0.5 <= polylines.gap(one, other) <= sampled + 1e-9


def test_simplifying_keeps_corners_and_turning_points():
    trail = [(x, 0.05 * (x % 2), 0) for x in [*range(11), *range(9, 3, -1)]] + [(4, 6, 0)]
    kept = polylines.simplify(np.array(trail), 0.2)
    assert kept.tolist() == [[0, 0, 0], [10, 0, 0], [4, 0, 0], [4, 6, 0]]
