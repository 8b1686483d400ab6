"""Hypersim: rendered rooms, whose depth is distance along the ray."""

import csv
from collections.abc import Callable
from itertools import dropwhile
from pathlib import Path

import numpy as np

from ....core.arrays import Array, Pose, Rgb, Size
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.images import read_rgb
from ....core.text import read_text
from ..cameras.parsing import pose_from_matrix
from ..cameras.reprojection import OPENGL
from ..depth_formats import DepthFormat
from ..encodings import read_hdf5
from .layout import FrameFiles, Layout, RecordingKey, by_file

_CAMERAS, _SPLITS = "metadata_camera_parameters.csv", "metadata_images_split_scene_v1.csv"
_FILE = r"images/scene_(?P<camera>cam_\d+)_{}/frame\.(?P<frame>\d+)\.{}"
_KEYFRAMES = r"_detail/(?P<camera>cam_\d+)/camera_keyframe_{}\.hdf5"
_MATRIX = [f"M_cam_from_uv_{row}{column}" for row in range(3) for column in range(3)]
_METRES_PER_UNIT = "settings_units_info_meters_scale"


def _read_table(
    path: Path, columns: list[str], parse: Callable[[str], object]
) -> dict[str, list[object]]:
    """Read these columns for each scene, even if a spreadsheet has saved the table again."""
    lines = dropwhile(lambda line: "scene_name" not in line, read_text(path).lower().splitlines())
    header = next(lines, "")
    rows = csv.reader([header, *lines], delimiter=max(",;\t", key=header.count))
    try:
        names = [name.strip() for name in next(rows)]
        indices = [names.index(name.lower()) for name in ("scene_name", *columns)]
        cells = ([row[k].strip() for k in indices] for row in rows if "".join(row).strip())
        return {scene: [*map(parse, values)] for scene, *values in cells if scene and values[0]}
    except LookupError, ValueError, csv.Error:
        raise DepthcueError(
            f"{path} is not a complete table with the columns scene_name and {columns[0]}.",
            "Download it again from the repository apple/ml-hypersim.",
        ) from None


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _recording_key(files: FrameFiles) -> RecordingKey:
    scene = files.folder.name
    (split,) = files.tables.get(_SPLITS, {}).get(scene, [None])
    return RecordingKey(f"hypersim/{scene}", f"{scene}/{files.camera}", split)


def _read_image(path: Path) -> Rgb:
    """Read a preview, or tone-map radiance so that a tenth of the pixels are brighter than 0.8."""
    if path.suffix.lower() != ".hdf5":
        return read_rgb(path)
    radiance = np.nan_to_num(read_hdf5(path).astype(np.float32), posinf=0).clip(min=0)
    bright = np.percentile(radiance @ np.array([0.3, 0.59, 0.11], np.float32), 90)
    exposed = radiance * (0.8**2.2 / bright if bright > 1e-4 else 0)
    return np.rint(255 * exposed.clip(max=1) ** (1 / 2.2)).astype(np.uint8)


def _size(files: FrameFiles) -> Size:
    height, width, _ = _read_image(files.paths["image"]).shape
    return height, width


def _decompose_camera(files: FrameFiles) -> tuple[Array, Array]:
    """Split a tilt-shift camera into a matrix, for coordinates from -1 to 1, and a rotation."""
    from scipy.linalg import rq

    if files.folder.name not in files.tables.get(_CAMERAS, {}):
        raise DepthcueError(
            f"The intrinsics of {files.folder.name} are not known, and they differ between "
            "Hypersim's scenes.",
            f"Put {_CAMERAS} from apple/ml-hypersim beside the scenes, or pass --fov 60 to assume "
            "the most common camera.",
        )
    rays = np.reshape(files.tables[_CAMERAS][files.folder.name][:9], (3, 3))
    matrix, rotation = rq(np.linalg.inv(np.diag([1, -1, -1]) @ rays @ np.diag([1, -1, 1])))
    signs = np.sign(np.diag(matrix))
    return matrix * signs / abs(matrix[2, 2]), rotation.T * signs


def _cameras(frames: list[FrameFiles], size: Size) -> list[Intrinsics]:
    (fx, _, cx), (_, fy, cy), _ = _decompose_camera(frames[0])[0].tolist()
    down, across = size[0] / 2, size[1] / 2
    camera = Intrinsics(fx * across, fy * down, (cx + 1) * across - 0.5, (cy + 1) * down - 0.5)
    return [camera] * len(frames)


def _poses(frames: list[FrameFiles]) -> list[Pose | None]:
    first = frames[0]
    row = first.tables.get(_CAMERAS, {}).get(first.folder.name)
    if not (row and {"positions", "orientations"} <= first.paths.keys()):
        return [None] * len(frames)
    rotations = (
        read_hdf5(first.paths["orientations"]) @ OPENGL[:3, :3] @ _decompose_camera(first)[1]
    )
    poses = dict(
        enumerate(
            map(
                pose_from_matrix,
                np.dstack([rotations, read_hdf5(first.paths["positions"]) * row[9]]),
            )
        )
    )
    return [poses.get(int(each.frame)) for each in frames]


HYPERSIM = Layout(
    name="hypersim",
    title="Hypersim",
    example="ai_001_001/images/scene_cam_00_geometry_hdf5/frame.0000.depth_meters.hdf5",
    patterns={
        "image": _FILE.format("final_(?:hdf5|preview)", r"(?:color\.hdf5|tonemap\.jpg)"),
        "depth": _FILE.format("geometry_hdf5", r"depth_meters\.hdf5"),
        "positions": _KEYFRAMES.format("positions"),
        "orientations": _KEYFRAMES.format("orientations"),
    },
    recording_key=_recording_key,
    depth_format=DepthFormat(units=1, holes=float("inf"), is_radial=True),
    ground_truth="rendered",
    cameras=_cameras,
    poses=_poses,
    depth=by_file("depth", read_hdf5),
    image=by_file("image", _read_image),
    size=_size,
    tables={
        _CAMERAS: lambda path: _read_table(path, [*_MATRIX, _METRES_PER_UNIT], _decimal),
        _SPLITS: lambda path: _read_table(path, ["split_partition_name"], str.lower),
    },
)
