"""Parsing calibration files that have a key and a matrix or number on each line."""

import re
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Size
from ...core.errors import DepthcueError
from ...core.geometry import Intrinsics
from ...core.text import read_text


def read_matrix(path: Path, key: str, shape: Size, fix: str) -> Array:
    """Read the matrix of this shape that follows `key`. `fix` is the advice if that fails.

    The key includes its separator, as in "P2:" or "doffs=".
    """
    pattern = rf'^[ \t"]*{key[:-1]}[ \t]*{key[-1]}"?(.*)$'
    lines = re.findall(pattern, read_text(path), re.IGNORECASE | re.MULTILINE)
    return parse_matrix(lines, shape, f"{path} needs one line `{key}` with", fix)


def parse_matrix(texts: list[str], shape: Size, needs: str, fix: str) -> Array:
    """Parse texts that must all hold the same matrix. `needs` begins the error message."""
    try:
        (numbers,) = {tuple(map(float, re.findall(r'[^\s,;"\[\]]+', text))) for text in texts}
        return np.asarray_chkfinite(numbers).reshape(shape)
    except ValueError:
        count = shape[0] * shape[1]
        what = "one number" if count == 1 else f"the {count} numbers of a matrix"
        raise DepthcueError(f"{needs} {what}.", fix) from None


def intrinsics_from_matrix(matrix: Array, path: Path, fix: str) -> Intrinsics:
    """Take the intrinsics from a 3 x 3 or 3 x 4 camera matrix that was read from `path`."""
    (fx, _, cx), (_, fy, cy), (_, _, one) = matrix[:, :3].tolist()
    if min(fx, fy) <= 0 or one != 1:
        raise DepthcueError(
            f"The camera matrix in {path} is not valid: its focal lengths ({fx:g} and {fy:g}) "
            f"must be positive, and the third number of its last row ({one:g}) must be 1.",
            fix,
        )
    return Intrinsics(fx, fy, cx, cy)
