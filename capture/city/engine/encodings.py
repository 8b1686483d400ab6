"""Encoding captures as the bytes that UnrealCV sends."""

import io
import struct

import cv2
import numpy as np

from ....core.arrays import Array, Depth, Rgb
from ..meshes import normalised
from ..view import CENTIMETRES, View


def png(rgb: Rgb) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA))[1].tobytes()


def bmp(rgb: Rgb) -> bytes:
    """Encode a BMP with UnrealCV's bug: four extra bytes before the pixels."""
    height, width, _ = rgb.shape
    count = height * width * 4
    file_header = struct.pack("<2sI4xI", b"BM", 54 + count, 54)
    image_header = struct.pack("<IiiHHII16x", 40, width, -height, 1, 32, 0, count)
    pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA)
    return b"".join([file_header, image_header, struct.pack("<I", count), pixels.data])


def npy(depth: Depth) -> bytes:
    """Encode depth as centimetres rounded to float16, whose largest value stands for the sky."""
    centimetres = np.minimum(depth * CENTIMETRES, 65504, dtype=np.float32)
    # Rounding off 13 bits, with ties to even, equals a cast to float16 but is several times faster.
    bits = centimetres.view(np.uint32)
    bits += 0xFFF + (bits >> 13 & 1)
    bits &= 0xFFFFE000
    file = io.BytesIO()
    np.save(file, centimetres)
    return file.getvalue()


def normals(depth: Depth, view: View) -> Rgb:
    """World normals, taken from the slope of depth, with -1 to 1 as 0 to 255."""
    points: Array = view.pixel_rays() * np.minimum(depth, 1e4)[..., None]
    across, down = (np.diff(points, axis=k, append=points.take([-1], k)) for k in (1, 0))
    facing = normalised(np.cross(across, down)) * np.isfinite(depth)[..., None]
    return np.asarray(np.rint(127.5 + 127.5 * facing), np.uint8)
