"""Calibration files that give a matrix or a number on each line, after its key."""

import re
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Size
from ...core.errors import DepthcueError
from ...core.geometry import Intrinsics
from ...core.text import read_text


def read_matrix(path: Path, key: str, shape: Size, fix: str) -> Array:
    """`key` ends in the sign that parts it from its numbers, as in "P2:" or "doffs="."""
    pattern = rf'^[ \t"]*{key[:-1]}[ \t]*{key[-1]}"?(.*)$'
    lines = re.findall(pattern, read_text(path), re.IGNORECASE | re.MULTILINE)
    return parse_matrix(lines, shape, f"{path} needs one line `{key}` with", fix)


def parse_matrix(texts: list[str], shape: Size, needs: str, fix: str) -> Array:
    """The one matrix that all the texts spell."""
    try:
        (numbers,) = {tuple(map(float, re.findall(r'[^\s,;"\[\]]+', text))) for text in texts}
        return np.asarray_chkfinite(numbers).reshape(shape)
    except ValueError:
        count = shape[0] * shape[1]
        what = "one number" if count == 1 else f"the {count} numbers of a matrix"
        raise DepthcueError(f"{needs} {what}.", fix) from None


def intrinsics_of(matrix: Array, path: Path, fix: str) -> Intrinsics:
    (fx, _, cx), (_, fy, cy), (_, _, one) = matrix[:, :3].tolist()
    if min(fx, fy) <= 0 or one != 1:
        raise DepthcueError(f"{path} describes no camera.", fix)
    return Intrinsics(fx, fy, cx, cy)
