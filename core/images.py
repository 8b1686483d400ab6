"""Reading, writing and resizing images.

Python opens the files and OpenCV only decodes them, because it fails on some Windows paths.
"""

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

from .arrays import Array, Depth, Rgb, Size
from .errors import DepthcueError
from .files import require_file, write_file

_HEIF_SUFFIXES = ".heic", ".heif"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", *_HEIF_SUFFIXES)
MAX_PIXELS = 80_000_000
NPY_ERRORS = ValueError, EOFError, SyntaxError, TypeError, TokenError  # from a damaged header


@dataclass(frozen=True)
class Header:
    """What can be learned from an image file without decoding its pixels."""

    size: Size  # (height, width), after the EXIF rotation that `read_rgb` applies
    is_deep: bool  # whether it has one channel of more than 8 bits, as depth maps do
    orientation: int  # the EXIF tag: 1 is upright, and 5 to 8 swap height and width
    focal: float | None  # the focal length in pixels, if the EXIF tags give it


def read_header(path: Path) -> Header:
    """Read an image's size and EXIF data. Images of more than `MAX_PIXELS` are refused."""
    require_file(path)
    too_large = DepthcueError(f"{path} has more than {MAX_PIXELS:,} pixels.", "Resize it first.")
    try:
        with warnings.catch_warnings(action="ignore"), _open_with_pillow(path) as image:
            # Pillow's PNG override of getexif decodes the whole image, to look for a tag at its
            # end.
            exif, (width, height), mode = Image.Image.getexif(image), image.size, image.mode
            focal = _exif_focal(exif.get_ifd(ExifTags.IFD.Exif), width, height)
    except Image.DecompressionBombError:
        raise too_large from None
    except OSError, ValueError, SyntaxError, TypeError:
        raise unreadable(path) from None
    if width * height > MAX_PIXELS:
        raise too_large
    orientation = exif.get(ExifTags.Base.Orientation) or 1
    size = (width, height) if orientation in range(5, 9) else (height, width)
    return Header(size, mode[0] in "IF", orientation, focal)


def read_rgb(path: Path) -> Rgb:
    """Read an image as height x width x 3 uint8 RGB, rotated upright by its EXIF tag."""
    if path.suffix.lower() not in _HEIF_SUFFIXES:
        return _decode(path, cv2.IMREAD_COLOR_RGB)
    require_file(path)
    try:
        with _open_with_pillow(path) as image:
            return np.array(ImageOps.exif_transpose(image).convert("RGB"))
    except OSError, ValueError, EOFError, SyntaxError, RuntimeError:
        raise unreadable(path) from None


def read_unchanged(path: Path) -> Array:
    """Read an image with its stored dtype and channels. Colour is in OpenCV's BGR order."""
    return _decode(path, cv2.IMREAD_UNCHANGED)


def read_whole_numbers(path: Path, bits: int = 16) -> Array:
    """Read a one-channel image of `bits` bits as height x width unsigned integers, unscaled."""
    image = read_unchanged(path)
    if image.dtype != f"uint{bits}" or image.ndim != 2:
        raise DepthcueError(
            f"{path} is not a {bits}-bit depth map: it holds {image.dtype} of shape {image.shape}.",
            "Use the original depth file, not a preview or a converted copy.",
        )
    return image


def read_npy(path: Path, *, lazily: bool = False) -> Array:
    """Read a NumPy file without pickles. With `lazily`, the result is a read-only memory map."""
    require_file(path)
    try:
        # np.load would allocate any size in the header
        mapped = np.lib.format.open_memmap(path, "r")
    except NPY_ERRORS:
        raise unreadable(path) from None
    return mapped if lazily else np.array(mapped)


def write_png(path: Path, image: Array) -> None:
    """Write height x width x 3 uint8 RGB, or height x width uint8 or uint16, as a PNG."""
    write_file(path, encode_image(image, ".png"))


def encode_image(image: Array, suffix: str) -> bytes:
    """Encode an RGB or one-channel image in the format of a suffix such as ".png"."""
    if image.ndim == 3:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, image)[1].tobytes()


def resize(image: Array, size: Size) -> Array:
    """Resize to (height, width), with area averaging to shrink and bilinear to enlarge.

    Use `resize_nearest` for ground-truth depth and labels, whose values must not be blended.
    """
    if image.shape[:2] == size:
        return image
    shrinking = size[0] < image.shape[0] and size[1] < image.shape[1]
    method = cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR
    if shrinking and image.shape[2:] > (4,):  # OpenCV averages at most four channels at once
        return np.dstack([resize(image[..., i : i + 4], size) for i in range(0, image.shape[2], 4)])
    return cv2.resize(image, size[::-1], interpolation=method).reshape(size + image.shape[2:])


def resize_nearest(values: Array, size: Size) -> Array:
    """Resize to (height, width) by nearest neighbour, which suits depth and labels."""
    if values.shape[:2] == size:
        return values
    return cv2.resize(values, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)


def mean_log_depth(depth: Depth, size: Size) -> Array:
    """Shrink a depth map to `size`: the mean log of each cell's measured pixels, or else NaN."""
    is_measured = (depth > 0) & np.isfinite(depth)
    logs = np.log(depth, out=np.zeros_like(depth), where=is_measured)
    sums, shares = resize(logs, size), resize(is_measured.astype(np.float32), size)
    return np.divide(sums, shares, out=np.full(size, np.nan), where=shares > 0)


def unreadable(path: Path) -> DepthcueError:
    """Make the error for an image or array file that cannot be decoded."""
    return DepthcueError(
        f"{path} is cut short, damaged or not an image.",
        "Replace it with a complete copy in a common format, or move it away, and try again.",
    )


def _open_with_pillow(path: Path) -> Image.Image:
    if path.suffix.lower() in _HEIF_SUFFIXES:  # OpenCV cannot read what phones save
        from pillow_heif import register_heif_opener

        register_heif_opener()
    return Image.open(path)


def _exif_focal(tags: Mapping[int, Any], width: int, height: int) -> float | None:
    """The focal length in pixels, from the 35 mm equivalent or else from the pixel pitch."""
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
