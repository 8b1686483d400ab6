"""Reading KITTI's calibration files, and projecting its lidar scans to depth maps."""

from pathlib import Path

import numpy as np

from ....core.arrays import Array, Size
from ....core.depth_files import PNG_UNITS
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.text import read_text
from ..calibration import intrinsics_from_matrix, parse_matrix, read_matrix

_FIX = "Replace it with KITTI's own file, or move it away to import without intrinsics."


def read_intrinsics(calibration: Path, camera: str) -> Intrinsics:
    """Read a camera's intrinsics from P_rect. The file's K is for the unrectified image."""
    return _intrinsics(_read_matrix(calibration, f"P_rect_{camera[-2:]}", (3, 4)), calibration)


def read_selection_intrinsics(path: Path) -> Intrinsics:
    """Read an intrinsics file of `val_selection_cropped`, which holds one 3 x 3 matrix."""
    return _intrinsics(parse_matrix([read_text(path)], (3, 3), f"{path} needs", _FIX), path)


def lidar_to_pixels(cameras: Path, lidar: Path, camera: str) -> Array:
    """Return the 3 x 4 projection from lidar points to a camera's pixels.

    Camera 00's rectification applies to every camera.
    """
    to_camera = np.hstack([_read_matrix(lidar, "R", (3, 3)), _read_matrix(lidar, "T", (3, 1))])
    to_pixels = _read_matrix(cameras, f"P_rect_{camera[-2:]}", (3, 4))
    return _chain(to_pixels, _read_matrix(cameras, "R_rect_00", (3, 3)), to_camera)


def read_object_calibration(path: Path) -> tuple[Intrinsics, Array]:
    """Return the left colour camera's intrinsics, and the 3 x 4 lidar-to-pixel projection."""
    to_pixels, to_camera = (_read_matrix(path, key, (3, 4)) for key in ("P2", "Tr_velo_to_cam"))
    projection = _chain(to_pixels, _read_matrix(path, "R0_rect", (3, 3)), to_camera)
    return _intrinsics(to_pixels, path), projection


def _chain(to_pixels: Array, rectification: Array, lidar_to_camera: Array) -> Array:
    rectify, to_camera = np.eye(4), np.eye(4)
    rectify[:3, :3], to_camera[:3] = rectification, lidar_to_camera
    projection: Array = to_pixels @ rectify @ to_camera
    return projection


def project_scan(path: Path, projection: Array, size: Size, classic: bool) -> Array:
    """Project a lidar scan to a uint16 depth map of `size`, with 256 units per metre.

    Each pixel gets its nearest point. With `classic`, this follows Eigen and monodepth2, who shift
    the map one pixel up and left, and measure depth from the lidar instead of the camera. That is
    less accurate, but their published scores use it.
    """
    data = path.read_bytes()
    if not data or len(data) % 16:
        raise DepthcueError(
            f"{path} is cut short, or is not a lidar scan.", "Replace it, or move it away."
        )
    points = np.frombuffer(data, "<f4").reshape(-1, 4)[:, :3]
    points = points[points[:, 0] >= 0]
    x, y, z = projection[:, :3] @ points.T + projection[:, 3:]
    with np.errstate(all="ignore"):
        columns, rows = np.rint([x / z, y / z]) - classic
    units = np.rint((points[:, 0] if classic else z) * PNG_UNITS)
    in_view = (z > 0) & (units < 65535) & (columns >= 0) & (rows >= 0)
    in_view &= (columns < size[1]) & (rows < size[0])
    depth = np.full(size, 65535, np.uint16)
    np.minimum.at(
        depth,
        (rows[in_view].astype(int), columns[in_view].astype(int)),
        units[in_view].astype("u2"),
    )
    depth[depth == 65535] = 0
    return depth


def _read_matrix(path: Path, key: str, shape: Size) -> Array:
    return read_matrix(path, f"{key}:", shape, _FIX)


def _intrinsics(matrix: Array, path: Path) -> Intrinsics:
    return intrinsics_from_matrix(matrix, path, "Replace it with KITTI's own file.")
