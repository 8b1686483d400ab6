"""Image files in and out. Bytes pass through Python, as OpenCV fails on some Windows paths."""

from pathlib import Path

import cv2
import numpy as np

from .arrays import Array, Rgb, Size
from .errors import DepthcueError


def read_rgb(path: Path) -> Rgb:
    """Any picture as 8-bit RGB, turned as its EXIF tag says."""
    return _decode(path, cv2.IMREAD_COLOR_RGB)


def read_uint16(path: Path) -> Array:
    """A 16-bit, one-channel picture, exactly as stored."""
    image = _decode(path, cv2.IMREAD_UNCHANGED)
    if image.dtype != np.uint16 or image.ndim != 2:
        raise DepthcueError(
            f"{path} is not a 16-bit depth map: it holds {image.dtype} of shape {image.shape}.",
            "Use the original depth file, not a preview or a converted copy.",
        )
    return image


def write_png(path: Path, image: Array) -> None:
    """Write 8-bit RGB, or one channel of 8 or 16 bits."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    path.write_bytes(cv2.imencode(".png", image)[1].tobytes())


def resize(image: Array, size: Size) -> Array:
    """Average when shrinking, interpolate when enlarging. Not for measured depth or labels."""
    shrinking = size[0] < image.shape[0] and size[1] < image.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    return cv2.resize(image, size[::-1], interpolation=method).reshape(size + image.shape[2:])


def _decode(path: Path, flags: int) -> Array:
    if not path.is_file():
        raise DepthcueError(f"There is no file {path}.", "Check the path.")
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, flags) if data.size else None
    if image is None:
        raise DepthcueError(
            f"{path} is cut short, damaged or not a picture.",
            "Replace it with a whole copy, or remove it, and run the command again.",
        )
    return image
