"""Decoders for the special depth encodings of simulators and data sets."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.depth_files import read_depth_file
from ...core.errors import DepthcueError
from ...core.images import read_unchanged, read_whole_numbers, unreadable

CARLA_SKY = 1000  # metres


def read_carla(path: Path) -> Array:
    """Decode CARLA's 24-bit depth, whose lowest byte is the red channel, to metres."""
    pixels = read_unchanged(path)
    is_colour = pixels.dtype == np.uint8 and pixels.ndim == 3
    # A frame of only sky is white. Any other grey image has been through a converter.
    if not is_colour or not (np.ptp(pixels[..., :3], axis=-1).any() or pixels.min() == 255):
        raise DepthcueError(
            f"{path} is not CARLA's raw depth. Its grey converters keep only 8 of the 24 bits.",
            "Save the depth camera's images with carla.ColorConverter.Raw.",
        )
    packed = pixels[..., :3] @ np.array([65536.0, 256, 1])  # OpenCV gives blue first
    return (packed * CARLA_SKY / (2**24 - 1)).astype(np.float32)


def read_airsim(path: Path) -> Array:
    """Read AirSim's depth in metres. Its PFM files are top-down, unlike standard ones."""
    values = read_depth_file(path)
    if values.max() == 1 and np.mean(values == 1) > 0.05:
        raise DepthcueError(
            f"{path} is cut off at 1, as AirSim's DepthVis is, so it does not hold metres.",
            "Record DepthPlanar (ImageType 1) with PixelsAsFloat.",
        )
    return (values[::-1] if path.suffix.lower() == ".pfm" else values).astype(np.float32)


def read_float16(path: Path) -> Array:
    """Read a 16-bit PNG whose bits are half-precision floats, as in the Mid-Air data set."""
    return read_whole_numbers(path).view(np.float16).astype(np.float32)


def read_rotated(path: Path) -> Array:
    """Read SUN RGB-D's millimetres, whose 16 bits are stored rotated left by three."""
    stored = read_whole_numbers(path)
    return (stored >> 3) | (stored << 13)


def looks_rotated(values: Array) -> bool:
    """Guess whether a map is in SUN RGB-D's encoding.

    Within 8 m, its rotation leaves the lowest three bits zero, and no others.
    """
    seen = np.unique(values[::4, ::4]) if values.dtype == np.uint16 else np.zeros(0, int)
    return len(seen) > 50 and bool(np.mean(seen & 7 == 0) > 0.6 and np.mean(seen & 8 > 0) > 0.2)


def read_hdf5(
    path: Path,
    name: str = "dataset",
    index: int | tuple[()] = (),
    axes: tuple[int, ...] | None = None,
) -> Array:
    """Read the array `name` of an HDF5 file, or its row `index`, transposed to `axes`."""
    import h5py

    try:
        with h5py.File(path) as file:
            values = np.asarray(file[name][index])
            return np.transpose(values, axes) if axes else values
    except OSError, KeyError, ValueError:
        raise unreadable(path) from None


# Each decoder returns height x width float32 metres.
ENCODINGS: dict[str, Callable[[Path], Array]] = {
    "carla": read_carla,
    "airsim": read_airsim,
    "float16": read_float16,
    "sunrgbd": lambda path: read_rotated(path) / np.float32(1000),
}
