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
from ..cameras.reprojection import OPENGL
from ..cameras.text import rigid
from ..depth_forms import DepthForm
from ..encodings import read_hdf5
from .layout import Files, Layout, Where, by_file

_CAMERAS, _SPLITS = "metadata_camera_parameters.csv", "metadata_images_split_scene_v1.csv"
_FILE = r"images/scene_(?P<camera>cam_\d+)_{}/frame\.(?P<frame>\d+)\.{}"
_KEYFRAMES = r"_detail/(?P<camera>cam_\d+)/camera_keyframe_{}\.hdf5"
_MATRIX = [f"M_cam_from_uv_{row}{column}" for row in range(3) for column in range(3)]
_METRES = "settings_units_info_meters_scale"  # in an asset unit


def _read_table(
    path: Path, columns: list[str], parse: Callable[[str], object]
) -> dict[str, list[object]]:
    """Those columns of each scene that has them, however a spreadsheet has saved the table."""
    lines = dropwhile(lambda line: "scene_name" not in line, read_text(path).lower().splitlines())
    header = next(lines, "")
    rows = csv.reader([header, *lines], delimiter=max(",;\t", key=header.count))
    try:
        names = [name.strip() for name in next(rows)]
        places = [names.index(name.lower()) for name in ("scene_name", *columns)]
        cells = ([row[k].strip() for k in places] for row in rows if "".join(row).strip())
        return {scene: [*map(parse, values)] for scene, *values in cells if scene and values[0]}
    except LookupError, ValueError, csv.Error:
        raise DepthcueError(
            f"{path} is not a whole table with the columns scene_name and {columns[0]}.",
            "Take it unchanged from the repository apple/ml-hypersim.",
        ) from None


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))


def _where(files: Files) -> Where:
    scene = files.home.name
    (split,) = files.tables.get(_SPLITS, {}).get(scene, [None])
    return Where(f"hypersim/{scene}", f"{scene}/{files.camera}", split)


def _read_image(path: Path) -> Rgb:
    """A preview, or else radiance, exposed so that a tenth of the pixels are brighter than 0.8."""
    if path.suffix.lower() != ".hdf5":
        return read_rgb(path)
    radiance = np.nan_to_num(read_hdf5(path).astype(np.float32), posinf=0).clip(min=0)
    bright = np.percentile(radiance @ np.array([0.3, 0.59, 0.11], np.float32), 90)
    exposed = radiance * (0.8**2.2 / bright if bright > 1e-4 else 0)
    return np.rint(255 * exposed.clip(max=1) ** (1 / 2.2)).astype(np.uint8)


def _size(files: Files) -> Size:
    height, width, _ = _read_image(files.paths["image"]).shape
    return height, width


def _lens(files: Files) -> tuple[Array, Array]:
    """The camera matrix for an image from -1 to 1, and the turn that a tilted lens amounts to."""
    from scipy.linalg import rq

    if files.home.name not in files.tables.get(_CAMERAS, {}):
        raise DepthcueError(
            f"The camera of {files.home.name} is not known, and it differs between scenes.",
            f"Put {_CAMERAS} from apple/ml-hypersim beside the scenes. For the usual camera, "
            "give --fov 60.",
        )
    rays = np.reshape(files.tables[_CAMERAS][files.home.name][:9], (3, 3))
    matrix, turn = rq(np.linalg.inv(np.diag([1, -1, -1]) @ rays @ np.diag([1, -1, 1])))
    signs = np.sign(np.diag(matrix))
    return matrix * signs / abs(matrix[2, 2]), turn.T * signs


def _cameras(frames: list[Files], size: Size) -> list[Intrinsics]:
    (fx, _, cx), (_, fy, cy), _ = _lens(frames[0])[0].tolist()
    down, across = size[0] / 2, size[1] / 2
    camera = Intrinsics(fx * across, fy * down, (cx + 1) * across - 0.5, (cy + 1) * down - 0.5)
    return [camera] * len(frames)


def _poses(frames: list[Files]) -> list[Pose | None]:
    first = frames[0]
    row = first.tables.get(_CAMERAS, {}).get(first.home.name)
    if not (row and {"positions", "orientations"} <= first.paths.keys()):
        return [None] * len(frames)
    turns = read_hdf5(first.paths["orientations"]) @ OPENGL[:3, :3] @ _lens(first)[1]
    poses = dict(
        enumerate(map(rigid, np.dstack([turns, read_hdf5(first.paths["positions"]) * row[9]])))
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
    where=_where,
    form=DepthForm(units=1, holes=float("inf"), is_radial=True),
    ground_truth="rendered",
    cameras=_cameras,
    poses=_poses,
    depth=by_file("depth", read_hdf5),
    image=by_file("image", _read_image),
    size=_size,
    tables={
        _CAMERAS: lambda path: _read_table(path, [*_MATRIX, _METRES], _decimal),
        _SPLITS: lambda path: _read_table(path, ["split_partition_name"], str.lower),
    },
)
