"""Image files in and out. Bytes pass through Python, as OpenCV fails on some Windows paths."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps

from .arrays import Array, Rgb, Size
from .errors import DepthcueError
from .files import require_file, write_file

_HEIF_SUFFIXES = ".heic", ".heif"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", *_HEIF_SUFFIXES)
MOST_PIXELS = 80_000_000
NPY_ERRORS = ValueError, EOFError, SyntaxError, TypeError, TokenError  # from a damaged header


@dataclass(frozen=True)
class Header:
    """What a picture's file tells without being decoded."""

    size: Size  # as `read_rgb` will give it
    is_deep: bool  # one channel, of more than 8 bits
    orientation: int  # EXIF's; 1 is upright, and 5 to 8 swap the sides
    focal: float | None  # in pixels, by EXIF


def read_header(path: Path) -> Header:
    require_file(path)
    too_large = DepthcueError(f"{path} has more than {MOST_PIXELS:,} pixels.", "Shrink it.")
    try:
        with warnings.catch_warnings(action="ignore"), _opened(path) as image:
            # Pillow's own method for PNG decodes the whole picture, in search of a late tag.
            exif, (width, height), mode = Image.Image.getexif(image), image.size, image.mode
            focal = _exif_focal(exif.get_ifd(ExifTags.IFD.Exif), width, height)
    except Image.DecompressionBombError:
        raise too_large from None
    except OSError, ValueError, SyntaxError, TypeError:
        raise unreadable(path) from None
    if width * height > MOST_PIXELS:
        raise too_large
    orientation = exif.get(ExifTags.Base.Orientation) or 1
    size = (width, height) if orientation in range(5, 9) else (height, width)
    return Header(size, mode[0] in "IF", orientation, focal)


def read_rgb(path: Path) -> Rgb:
    """Any picture as 8-bit RGB, turned as its EXIF tag says."""
    if path.suffix.lower() not in _HEIF_SUFFIXES:
        return _decode(path, cv2.IMREAD_COLOR_RGB)
    require_file(path)
    try:
        with _opened(path) as image:
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError, ValueError, EOFError, SyntaxError, RuntimeError:
        raise unreadable(path) from None


def read_unchanged(path: Path) -> Array:
    return _decode(path, cv2.IMREAD_UNCHANGED)


def read_whole_numbers(path: Path, bits: int = 16) -> Array:
    """A one-channel picture of so many bits, exactly as stored."""
    image = read_unchanged(path)
    if image.dtype != f"uint{bits}" or image.ndim != 2:
        raise DepthcueError(
            f"{path} is not a {bits}-bit depth map: it holds {image.dtype} of shape {image.shape}.",
            "Use the original depth file, not a preview or a converted copy.",
        )
    return image


def read_npy(path: Path, *, lazily: bool = False) -> Array:
    require_file(path)
    try:
        mapped = np.lib.format.open_memmap(path, "r")  # unlike np.load, it trusts no stated size
    except NPY_ERRORS:
        raise unreadable(path) from None
    return mapped if lazily else np.array(mapped)


def write_png(path: Path, image: Array) -> None:
    """Write 8-bit RGB, or one channel of 8 or 16 bits."""
    write_file(path, encode_image(image, ".png"))


def encode_image(image: Array, suffix: str) -> bytes:
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, image)[1].tobytes()


def resize(image: Array, size: Size) -> Array:
    """Average when shrinking, interpolate when enlarging. Not for measured depth or labels."""
    if image.shape[:2] == size:
        return image
    shrinking = size[0] < image.shape[0] and size[1] < image.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    if shrinking and image.shape[2:] > (4,):  # more channels than OpenCV averages
        return np.dstack([resize(image[..., i : i + 4], size) for i in range(0, image.shape[2], 4)])
    return cv2.resize(image, size[::-1], interpolation=method).reshape(size + image.shape[2:])


def resize_nearest(values: Array, size: Size) -> Array:
    """The nearest pixel of each new one, for depth and labels."""
    if values.shape[:2] == size:
        return values
    return cv2.resize(values, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def unreadable(path: Path) -> DepthcueError:
    return DepthcueError(
        f"{path} is cut short, damaged or not a picture.",
        "Replace it with a whole copy in a usual format, or move it away, and try again.",
    )


def _opened(path: Path) -> Image.Image:
    if path.suffix.lower() in _HEIF_SUFFIXES:  # OpenCV cannot read what phones save
        from pillow_heif import register_heif_opener

        register_heif_opener()
    return Image.open(path)


def _exif_focal(tags: Mapping[int, Any], width: int, height: int) -> float | None:
    """From the 35 mm equivalent, or else from the lens and the sensor's pixels."""
    names = ExifTags.Base
    if equivalent := tags.get(names.FocalLengthIn35mmFilm):
        return float(equivalent) * math.hypot(width, height) / math.hypot(36, 24)
    millimetres = {2: 25.4, 3: 10.0}.get(tags.get(names.FocalPlaneResolutionUnit, 2), math.nan)
    density = float(tags.get(names.FocalPlaneXResolution, 0)) / millimetres
    taken = max(tags.get(names.ExifImageWidth, 0), tags.get(names.ExifImageHeight, 0))
    resized = max(width, height) / taken if taken else 1
    focal = float(tags.get(names.FocalLength, 0)) * density * resized
    return focal if focal > 0 else None


def _decode(path: Path, flags: int) -> Array:
    require_file(path)
    data = np.fromfile(path, np.uint8)
    image = cv2.imdecode(data, flags) if data.size else None
    if image is None:
        raise unreadable(path)
    return image
