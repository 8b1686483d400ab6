"""Decoding the engine's replies into arrays and positions, with lengths in metres."""

import io
import struct

import cv2
import numpy as np

from ...core.arrays import Depth, Rgb, Size
from ...core.errors import DepthcueError
from ...core.images import NPY_ERRORS
from ..shots import CENTIMETRES, Point, Viewpoint
from .connection import UPDATE_ADVICE

_BMP_HEADER = 54
_FLOAT16_MAX = 65504  # depth passes through float16, and this is its largest value


def decode_image(bmp: bytes, size: Size) -> Rgb:
    """Decode a BMP of this (height, width) to RGB.

    The plugin's header gives a wrong offset, which misleads image libraries. The pixels are the
    file's last bytes.
    """
    height, width = size
    count = height * width * 4
    if len(bmp) < _BMP_HEADER + count or struct.unpack_from("<ii", bmp, 18) != (width, -height):
        raise _wrong_size_error("colour image", size)
    bgra = np.frombuffer(bmp, np.uint8, offset=len(bmp) - count).reshape(height, width, 4)
    return np.asarray(cv2.cvtColor(bgra, cv2.COLOR_BGRA2RGB), np.uint8)


def decode_depth(npy: bytes, size: Size) -> Depth:
    """Decode an npy file of centimetres to height x width float32 metres, with inf for sky."""
    try:
        centimetres = np.lib.format.read_array(io.BytesIO(npy), allow_pickle=False)
    except (*NPY_ERRORS, MemoryError):
        raise _wrong_size_error("depth map", size) from None
    if centimetres.shape != size or centimetres.dtype != np.float32:
        raise _wrong_size_error("depth map", size)
    metres: Depth = centimetres / np.float32(CENTIMETRES)
    metres[~(centimetres < _FLOAT16_MAX)] = np.inf  # NaN too
    return metres


def decode_view(location: str, rotation: str) -> Viewpoint:
    return Viewpoint(decode_position(location), *decode_numbers(rotation, 3))


def decode_position(location: str) -> Point:
    """Parse Unreal's "X Y Z" in centimetres to a point in metres."""
    x, y, z = decode_numbers(location, 3)
    return x / CENTIMETRES, y / CENTIMETRES, z / CENTIMETRES


def decode_numbers(reply: str, count: int) -> list[float]:
    try:
        return [float(word) for word, _ in zip(reply.split(), range(count), strict=True)]
    except ValueError:
        raise DepthcueError(
            f"The engine answered {reply[:80]!r} where {count} numbers were expected.",
            UPDATE_ADVICE,
        ) from None


def _wrong_size_error(what: str, size: Size) -> DepthcueError:
    return DepthcueError(
        f"The engine did not send a {what} of {size[1]}x{size[0]} pixels.",
        "Update the UnrealCV plugin to its 5.2 branch, whose cameras obey `vset /camera/N/size`.",
    )
