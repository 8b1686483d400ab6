import numpy as np
import pytest

from depthcue.core.geometry import Intrinsics


def _camera_in_view(camera, frame, view, crop):
    """A turn about the crop's centre counts as a roll of the camera, which moves its centre."""
    sides, crop_sides = np.array(frame[::-1]), np.array(crop[::-1])
    centre = (2 * np.array([camera.cx, camera.cy]) + 1) / sides - 1
    cx, cy = ((np.linalg.solve(view[:, :2], centre - view[:, 2]) + 1) * crop_sides - 1) / 2
    across, down = np.linalg.norm(view[:, :2] * sides[:, None], axis=0) / crop_sides
    return Intrinsics(camera.fx / across, camera.fy / down, cx, cy)


@pytest.fixture(scope="session")
def camera_in_view():
    return _camera_in_view
