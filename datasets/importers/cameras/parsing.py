"""Parsing camera matrices and poses from text files and NumPy arrays."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....core.arrays import Array, Pose, Size
from ....core.errors import DepthcueError
from ....core.geometry import Intrinsics
from ....core.images import read_npy
from ....core.text import read_entries, read_text

NUMBER = r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?"
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_NAMES = "fx", "fy", "(?:cx|ppx|u0)", "(?:cy|ppy|v0)"
_POSE_NAMES = *(f"(?:t|p|pos)?_?{axis}" for axis in "xyz"), *(f"q_?{axis}" for axis in "xyzw")
_LABEL_NAMES = ("t|time|time_?stamp",), ("id|index|frame",), ()
_HEADER_LINES = 6
_MATRIX = re.compile(
    r"\b(?:\w+_)?(?:k|intrinsics?|(?:intrinsic|camera)_?matrix)\W?\s*[:=]"
    r"((?:\s+- [-+\d.e]+){9}|[^\[{]{0,100}\[[-+\d\s.,;e\[\]]{1,2000})",
    re.IGNORECASE,
)
_FILE_NAME = re.compile(r"^\S{0,200}?(\d+(?:\.\d+)?)\.(?:png|jpe?g)\b", re.IGNORECASE)
_MAX_CAMERA_FILE_BYTES = 1_000_000
_CAMERA_FORMAT_HELP = (
    "Write the 3 x 3 camera matrix or FX FY CX CY into the file, or pass --intrinsics."
)
_POSE_FORMAT_HELP = "Write a 4 x 4 matrix or X Y Z QX QY QZ QW for each frame, or pass --no-poses."
# How many columns come before the pose, by the total number of columns.
_LABELS = {7: 0, 8: 1, 9: 2, 12: 0, 13: 1, 16: 0, 17: 1}


@dataclass(frozen=True)
class PoseTable:
    """The 4 x 4 poses of a file, in the file's own convention."""

    poses: list[Pose | None]  # None where tracking was lost
    labels: list[float] | None  # the time or frame number of each, if the file has them
    has_quaternions: bool


def read_numbers(path: Path, format_help: str, text: str | None = None) -> list[list[float]]:
    """Read a table of numbers with any separator. `format_help` is the advice in errors.

    Pass the file's `text` if it has been read already.
    """
    if path.suffix.lower() == ".npy":
        table = np.atleast_2d(read_npy(path))
        if table.dtype.kind not in "uif" or not table.size:
            raise DepthcueError(f"{path} holds no numbers.", format_help)
        return [*table.reshape(len(table), -1).astype(float).tolist()]

    def parse(line: str) -> list[float] | None:
        numbers = [*map(_number, _cells(line))]
        if None not in numbers:
            return [each for each in numbers if each is not None] or None
        if numbers.count(None) < len(numbers) / 2:  # mostly numbers, so not a title
            raise DepthcueError(f"This line of {path} cannot be read: {line[:100]!r}.", format_help)
        return None

    return read_entries(path, parse, format_help, text)


def read_camera(path: Path) -> Intrinsics:
    """Read intrinsics from a matrix or four numbers, in text, CSV, JSON, YAML or npy."""
    is_array = path.suffix.lower() == ".npy"
    return parse_camera("" if is_array else read_text(path, _MAX_CAMERA_FILE_BYTES), path)


def parse_camera(text: str, path: Path) -> Intrinsics:
    """Find the intrinsics in `text`, which was read from `path`. It is empty for an npy file."""
    named = [
        set(re.findall(rf"\b{name}[\"']?[ \t]*[:=,; \t][ \t\"]*({NUMBER})(?!,?\d)", text, re.I))
        for name in _NAMES
    ]
    if all(len(each) == 1 for each in named):
        numbers = [float(each.pop()) for each in named]
    elif (table := _named_columns(text, _NAMES)) and len(set(map(tuple, table))) == 1:
        numbers = table[0]
    elif len(matrices := set(_MATRIX.findall(text))) == 1:
        listed = matrices.pop()
        numbers = [*map(float, re.findall(NUMBER, listed[max(listed.find("["), 0) :], re.I))]
    else:
        numbers = [
            number for row in read_numbers(path, _CAMERA_FORMAT_HELP, text) for number in row
        ]
    if path.suffix.lower() == ".pincam":  # ARKit's begin with the size
        numbers = numbers[2:]
    if (camera := intrinsics_from_numbers(numbers)) is None:
        raise DepthcueError(
            f"The {len(numbers)} numbers in {path} are not a valid camera matrix or FX FY CX CY.",
            _CAMERA_FORMAT_HELP,
        )
    return camera


def intrinsics_from_numbers(numbers: Sequence[float]) -> Intrinsics | None:
    """Interpret FX FY CX CY, or a flat 3 x 3, 3 x 4 or 4 x 4 matrix. None if it is invalid."""
    if len(numbers) in (9, 12, 16):
        matrix = np.reshape(numbers, (-1, 3 if len(numbers) == 9 else 4))[:3, :3]
        matrix = matrix.T if matrix[2, 0] else matrix  # Open3D and ARKit list it by columns
        if np.tril(matrix, -1).any() or matrix[2, 2] != 1:
            return None
        numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    if len(numbers) != 4 or not np.isfinite(numbers).all():
        return None
    fx, fy, cx, cy = numbers
    # ICL-NUIM's fy is negative because its y axis points up, but its images are upright.
    return Intrinsics(fx, abs(fy), cx, cy) if min(fx, abs(fy)) > 1 else None


def resize_intrinsics(camera: Intrinsics, old: Size, new: Size) -> Intrinsics:
    """Adjust intrinsics for resizing an image from the `old` to the `new` (height, width)."""
    if old == new:
        return camera
    down, across = new[0] / old[0], new[1] / old[1]
    cx, cy = (camera.cx + 0.5) * across - 0.5, (camera.cy + 0.5) * down - 0.5
    return Intrinsics(camera.fx * across, camera.fy * down, cx, cy)


def read_poses(path: Path) -> PoseTable:
    """Read 3 x 4 or 4 x 4 matrices, on one line or several, or positions with xyzw quaternions."""
    text = "" if path.suffix.lower() == ".npy" else read_text(path)
    named = (_named_columns(text, (*label, *_POSE_NAMES)) for label in _LABEL_NAMES)
    rows = next(filter(None, named), None) or read_numbers(path, _POSE_FORMAT_HELP, text)
    if any(len(row) == 3 for row in rows):  # Open3D's logs have a line of counters before each
        rows = [row for row in rows if len(row) != 3]
    if len({len(row) for row in rows}) != 1:
        raise DepthcueError(f"The lines of {path} differ in length.", _POSE_FORMAT_HELP)
    table = np.array(rows)
    if table.shape[1] == 4:
        is_square = len(table) % 4 == 0 and np.isin(table[3::4, 3], [1, np.inf, -np.inf]).any()
        width = 16 if is_square else 12
        table = table.reshape(-1, width) if table.size % width == 0 else table
    if (skipped := _LABELS.get(table.shape[1])) is None:
        raise DepthcueError(
            f"{path} has {table.shape[1]} numbers per line, which is not a known pose format.",
            _POSE_FORMAT_HELP,
        )
    labels = table[:, skipped - 1].tolist() if skipped else None
    numbers = table[:, skipped:]
    if numbers.shape[1] == 7:
        return PoseTable(quaternion_poses(numbers), labels, has_quaternions=True)
    return PoseTable([pose_from_matrix(each.reshape(-1, 4)) for each in numbers], labels, False)


def quaternion_poses(rows: Array) -> list[Pose | None]:
    """Convert N x 7 rows (position, xyzw quaternion) to 4 x 4 poses, or None where invalid."""
    from scipy.spatial.transform import Rotation

    with np.errstate(all="ignore"):
        is_unit = np.abs(np.linalg.norm(rows[:, 3:], axis=1) - 1) < 0.02
    is_pose = is_unit & np.isfinite(rows).all(axis=1)
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3, 3] = rows[:, :3]
    poses[is_pose, :3, :3] = Rotation.from_quat(rows[is_pose, 3:]).as_matrix()
    return [pose if is_pose[k] else None for k, pose in enumerate(poses)]


def pose_from_matrix(matrix: Array) -> Pose | None:
    """Return a 3 x 4 or 4 x 4 matrix as a 4 x 4 pose, or None if it is not a rigid transform."""
    if matrix.shape not in ((3, 4), (4, 4)) or not (np.abs(matrix) < 1e12).all():
        return None
    if len(matrix) == 4 and matrix[3, :3].any():
        matrix = matrix.T
    pose, rotation = np.vstack([matrix[:3], [0, 0, 0, 1]]), matrix[:3, :3]
    is_rotation = np.abs(rotation.T @ rotation - np.eye(3)).max() < 0.02
    return pose if is_rotation and np.linalg.det(rotation) > 0 else None


def _named_columns(text: str, names: Sequence[str]) -> list[list[float]] | None:
    """Read the columns that match the patterns in `names`, if a header line has them all."""
    lines = text.splitlines()
    for start, line in enumerate(lines[:_HEADER_LINES], start=1):
        header = _cells(line.lower().lstrip("# "))
        columns = [[k for k, c in enumerate(header) if re.fullmatch(name, c)] for name in names]
        if any(len(each) != 1 for each in columns):
            continue
        rows = [cells for cells in map(_cells, lines[start:]) if cells]
        with suppress(IndexError, ValueError):
            if all(len(row) == len(header) for row in rows):
                return [[float(row[k]) for (k,) in columns] for row in rows]
    return None


def _cells(line: str) -> list[str]:
    line = line.partition("#")[0].replace("\N{MINUS SIGN}", "-")
    line = _FILE_NAME.sub(r"\1", line)  # a row may be labelled with its image's name
    line = re.sub(r'"([-+]?\d+),(\d+)"', r"\1.\2", line)  # as a spreadsheet quotes decimal commas
    line = line.replace("(", " ").replace(")", " ") if line.lstrip().startswith("(") else line
    cells = re.findall(r"""[^\s;"'\[\]]+""", line)
    if len(cells) > 2 and all(map(_DECIMAL_COMMA.fullmatch, cells)):
        return [cell.replace(",", ".") for cell in cells]
    return [part for cell in cells for part in cell.split(",") if part]


def _number(cell: str) -> float | None:
    with suppress(ValueError):
        return float(cell)
    return None
