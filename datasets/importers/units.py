"""What a user says of their own depth files and camera, and whether that can be true."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ...core.arrays import Array, Size
from ...core.depth_files import read_depth_file
from ...core.errors import DepthcueError
from ...core.geometry import Intrinsics
from .pairing import words

_BELIEVABLE = 0.01, 1000  # metres, for a map's median


@dataclass(frozen=True)
class FolderSettings:
    depth: Path | None = None  # the folder of depth maps, if it is another
    listing: Path | None = None  # a file that names the pairs
    depth_scale: float | Literal["unknown"] | None = None  # units per metre
    sky: float | None = None  # values from this one on are beyond range
    baseline: float | None = None  # in metres, if the maps hold disparity
    disparity_offset: float = 0
    intrinsics: Intrinsics | None = None
    fov: float | None = None  # horizontal, in degrees
    protocol: str = "full"  # gives the frames their valid window and usual protocol

    def __post_init__(self) -> None:
        for name in ("depth_scale", "sky", "baseline", "fov"):
            value = self.units if name == "depth_scale" else getattr(self, name)
            if value is not None and not 0 < value < (180 if name == "fov" else math.inf):
                raise DepthcueError(
                    f"{name} cannot be {value}.", "Give a positive number in range."
                )
        if self.intrinsics and min(self.intrinsics.fx, self.intrinsics.fy) <= 0:
            raise DepthcueError("A focal length must be positive.", "Give them as FX,FY,CX,CY.")

    @property
    def is_metric(self) -> bool:
        return self.depth_scale != "unknown"

    @property
    def units(self) -> float | None:
        """Per metre, or per pixel of disparity, where they are known."""
        return None if self.depth_scale == "unknown" else self.depth_scale

    def camera(self, size: Size) -> Intrinsics | None:
        return Intrinsics.from_fov(size, self.fov) if self.fov else self.intrinsics


def check_unit(path: Path, settings: FolderSettings) -> None:
    stored = read_depth_file(path, allow_8_bit=not settings.is_metric)
    low, median, high = _spread(stored[stored < (settings.sky or np.inf)])
    seen = (
        f"{path} holds {stored.dtype} from {low:.5g} to {high:.5g}, and {median:.5g} in the middle"
    )
    if settings.baseline:
        camera = settings.camera((stored.shape[0], stored.shape[1]))
        if camera is None:
            raise DepthcueError("Disparity needs a focal length.", "Give --intrinsics or --fov.")
        if settings.depth_scale is None and stored.dtype.kind != "f":
            raise DepthcueError(
                f"The disparity's unit is not known: {seen}.",
                "Give its units per pixel as --depth-scale: 256 for KITTI's.",
            )
        metres, fix = (
            _spread(read_depth(path, settings, camera))[1],
            "--baseline is in metres, not mm.",
        )
    elif {"disp", "disparity"}.intersection(words(f"{path.parent.name} {path.stem}")):
        raise DepthcueError(
            f"{path} is named as disparity, which is not depth.",
            "Give --baseline in metres, --intrinsics, and any --disparity-offset.",
        )
    elif not settings.is_metric:
        return
    elif settings.units is None:
        choices = ", ".join(f"{scale} if {median / scale:.3g} m" for scale in (1, 100, 256, 1000))
        raise DepthcueError(
            f"The depth's unit is not known: {seen}.",
            f"Give its units per metre as --depth-scale. For that middle value: {choices}. "
            "If each map is only right up to a scale, give --depth-scale unknown.",
        )
    else:
        metres = median / settings.units
        fix = "--depth-scale is in units per metre: 1000 for millimetres, not 0.001."
    if settings.is_metric and metres and not _BELIEVABLE[0] < metres < _BELIEVABLE[1]:
        raise DepthcueError(
            f"{seen}, which would be {metres:.3g} m.", f"{fix} If that is sky, give --sky."
        )


def read_depth(path: Path, settings: FolderSettings, camera: Intrinsics | None) -> Array:
    values = read_depth_file(path, allow_8_bit=not settings.is_metric)
    if not (settings.baseline and camera):
        return values
    pixels = values.astype(np.float64) / (settings.units or 1) + settings.disparity_offset
    known = np.isfinite(values) & (values > 0) & (pixels > 0)
    return np.where(known, settings.baseline * camera.fx / np.where(known, pixels, 1), 0)


def _spread(values: Array) -> Array:
    """The lowest, median and highest of those that are measured."""
    measured = values[np.isfinite(values) & (values > 0)].astype(float)
    return np.percentile(measured, [0, 50, 100]) if measured.size else np.zeros(3)
