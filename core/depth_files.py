"""Depth maps and point clouds in the formats that other tools use."""

from pathlib import Path

import numpy as np
from PIL import Image

from .arrays import Array, Depth, Rgb
from .errors import DepthcueError
from .files import write_file
from .geometry import Intrinsics, transform, unproject
from .images import read_npy, read_unchanged, unreadable, write_png

DEPTH_SUFFIXES = (".png", ".npy", ".pfm", ".exr", ".tif", ".tiff")
PNG_UNITS = 256  # per metre, as in KITTI's own files
_EXR_CHANNELS = ("Z", "Y", "V", "R")


def read_depth_file(path: Path, allow_8_bit: bool = False) -> Array:
    """Read a PNG, PGM, npy, PFM, EXR or TIFF depth map as a height x width array.

    The values keep the file's dtype and unit. Colour-mapped images are refused, and so are 8-bit
    ones unless `allow_8_bit` is set.
    """
    readers = {".npy": read_npy, ".pfm": _read_pfm, ".exr": _read_exr}
    values = readers.get(path.suffix.lower(), read_unchanged)(path)
    if (
        values.ndim > 2
        and values.shape[-1] in (3, 4)
        and not np.ptp(values[..., :3], axis=-1).any()
    ):
        values = values[..., 0]  # grey, saved as colour
    if values.ndim > 2:
        values = values.squeeze()
    is_coarse = values.dtype.itemsize == 1 and not allow_8_bit
    if values.ndim != 2 or values.dtype.kind not in "uif" or is_coarse:
        kind = "colour-mapped" if values.shape[2:] in [(3,), (4,)] else "8-bit"
        raise DepthcueError(
            f"{path} is not measured depth: it holds {values.dtype} values of shape "
            f"{values.shape}, as {kind} previews do.",
            "Use the original 16-bit or floating-point depth file. If these are grey maps that "
            "are correct up to a scale factor, import them with --depth-scale unknown. If they "
            "come from CARLA, use --encoding carla.",
        )
    return values


def write_depth_png(path: Path, depth: Depth, units: float = PNG_UNITS) -> None:
    """Write height x width depth in metres as a 16-bit PNG with `units` steps per metre.

    As in KITTI's files, sky and depths that do not fit into 16 bits are written as 0.
    """
    values = np.rint(depth * units)
    write_png(path, np.where(values <= 65535, values, 0).astype(np.uint16))


def write_ply(
    path: Path, rgb: Rgb, depth: Depth, camera: Intrinsics, pose: Array | None = None
) -> None:
    """Write a coloured point cloud with one point, in metres, for each pixel that has depth.

    The points are in world coordinates if a 4 x 4 camera-to-world `pose` is given, and otherwise in
    camera coordinates.
    """
    points = unproject(depth, camera)
    measured = ~np.isnan(points[..., 2])
    vertices = np.empty(measured.sum(), [("position", "<f4", 3), ("colour", "u1", 3)])
    vertices["position"] = points[measured] if pose is None else transform(points[measured], pose)
    vertices["colour"] = rgb[measured]
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [f"property float {axis}" for axis in "xyz"]
    header += [f"property uchar {colour}" for colour in ("red", "green", "blue")]
    write_file(path, "\n".join([*header, "end_header\n"]).encode() + vertices.tobytes())


def _read_pfm(path: Path) -> Array:
    try:
        with Image.open(path) as image:  # OpenCV would divide by the header's scale
            return np.array(image)
    except OSError, ValueError:
        raise unreadable(path) from None


def _read_exr(path: Path) -> Array:
    import OpenEXR

    try:
        with path.open("rb") as stream, OpenEXR.File(stream, separate_channels=True) as file:
            channels = {name: each.pixels for name, each in file.channels().items()}
    except RuntimeError, ValueError, IndexError:
        raise unreadable(path) from None
    if "Z" not in channels and channels.keys() >= set("RGB"):
        return np.dstack([channels[name] for name in "RGB"])
    named = [name for end in _EXR_CHANNELS for name in channels if name.split(".")[-1] == end]
    if len(channels) > 1 and not named:
        raise DepthcueError(
            f"{path} has the channels {', '.join(channels)}, and it is not clear which one holds "
            "depth.",
            "Save depth as the file's only channel, or name its channel Z.",
        )
    return np.asarray(channels[(named or list(channels))[0]])
