"""KITTI's calibration files, and lidar scans as depth maps."""

from pathlib import Path

import numpy as np

from ....core.arrays import Array, Size
from ....core.depth_files import PNG_UNITS
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.text import read_text
from ..calibration import intrinsics_of, parse_matrix, read_matrix

_FIX = "Replace it with KITTI's own file, or move it away to import without intrinsics."


def read_intrinsics(calibration: Path, camera: str) -> Intrinsics:
    """From the camera's rectified projection; K describes the image before rectification."""
    return _intrinsics(_read_matrix(calibration, f"P_rect_{camera[-2:]}", (3, 4)), calibration)


def read_selection_intrinsics(path: Path) -> Intrinsics:
    """A file of `val_selection_cropped`, which is one bare matrix."""
    return _intrinsics(parse_matrix([read_text(path)], (3, 3), f"{path} needs", _FIX), path)


def lidar_to_pixels(cameras: Path, lidar: Path, camera: str) -> Array:
    """The 3 x 4 projection of a scan's points. Camera 00's rectification serves every camera."""
    to_camera = np.hstack([_read_matrix(lidar, "R", (3, 3)), _read_matrix(lidar, "T", (3, 1))])
    to_pixels = _read_matrix(cameras, f"P_rect_{camera[-2:]}", (3, 4))
    return _chain(to_pixels, _read_matrix(cameras, "R_rect_00", (3, 3)), to_camera)


def read_object_calibration(path: Path) -> tuple[Intrinsics, Array]:
    """The left colour camera of the object benchmark, and the projection of a scan into it."""
    to_pixels, to_camera = (_read_matrix(path, key, (3, 4)) for key in ("P2", "Tr_velo_to_cam"))
    projection = _chain(to_pixels, _read_matrix(path, "R0_rect", (3, 3)), to_camera)
    return _intrinsics(to_pixels, path), projection


def _chain(to_pixels: Array, rectification: Array, lidar_to_camera: Array) -> Array:
    rectify, to_camera = np.eye(4), np.eye(4)
    rectify[:3, :3], to_camera[:3] = rectification, lidar_to_camera
    projection: Array = to_pixels @ rectify @ to_camera
    return projection


def project_scan(path: Path, projection: Array, size: Size, classic: bool) -> Array:
    """The nearest point in each pixel, in KITTI's 16-bit form.

    The `classic` truth of Eigen and monodepth2 is one pixel up and to the left, and measures from
    the lidar, not the camera. It is less true, and is what their scores were taken on.
    """
    data = path.read_bytes()
    if not data or len(data) % 16:
        raise DepthcueError(
            f"{path} is cut short, or is no lidar scan.", "Replace it, or move it away."
        )
    points = np.frombuffer(data, "<f4").reshape(-1, 4)[:, :3]
    points = points[points[:, 0] >= 0]
    x, y, z = projection[:, :3] @ points.T + projection[:, 3:]
    with np.errstate(all="ignore"):
        columns, rows = np.rint([x / z, y / z]) - classic
    units = np.rint((points[:, 0] if classic else z) * PNG_UNITS)
    seen = (z > 0) & (units < 65535) & (columns >= 0) & (rows >= 0)
    seen &= (columns < size[1]) & (rows < size[0])
    depth = np.full(size, 65535, np.uint16)
    np.minimum.at(
        depth, (rows[seen].astype(int), columns[seen].astype(int)), units[seen].astype("u2")
    )
    depth[depth == 65535] = 0
    return depth


def _read_matrix(path: Path, key: str, shape: Size) -> Array:
    return read_matrix(path, f"{key}:", shape, _FIX)


def _intrinsics(matrix: Array, path: Path) -> Intrinsics:
    return intrinsics_of(matrix, path, "Replace it with KITTI's own file.")
