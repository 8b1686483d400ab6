"""The user's description of their depth files and camera, and checks that it is plausible."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ...core.arrays import Array, Size
from ...core.depth_files import read_depth_file
from ...core.errors import DepthcueError
from ...core.geometry import Intrinsics
from .depth_formats import PLAUSIBLE_DEPTH, DepthFormat, far_plane
from .encodings import CARLA_SKY, ENCODINGS, looks_rotated
from .folders.names import split_words

_USUAL_UNITS = 1, 100, 256, 1000, 5000


@dataclass(frozen=True)
class FolderSettings:
    """The options of `depthcue dataset import folder`. A known layout needs none of them."""

    depth: Path | None = None  # the folder of depth maps, if they are not beside the images
    listing: Path | None = None  # a text file that lists the pairs of image and depth
    depth_scale: float | Literal["unknown"] | None = None  # units per metre
    sky: float | None = None  # stored values at or above this one are sky
    baseline: float | None = None  # in metres, if the maps hold disparity
    disparity_offset: float = 0  # pixels to add to each disparity
    intrinsics: Intrinsics | None = None
    fov: float | None = None  # horizontal, in degrees
    protocol: str = "full"  # the default evaluation protocol, which also sets the valid window
    holes: float | None = None  # stored values at or above this one are missing depth
    radial: bool = False  # the maps hold distance along the ray
    min_confidence: float | None = None  # None keeps any confidence above 0; 0 ignores masks too
    encoding: str | None = None  # "carla", "airsim", "float16" or "sunrgbd"
    poses: bool = True  # whether to read the poses beside the frames

    def __post_init__(self) -> None:
        for name in ("depth_scale", "sky", "holes", "baseline", "fov"):
            value = self.units if name == "depth_scale" else getattr(self, name)
            is_infinite_mark = name in ("sky", "holes") and value == math.inf
            is_in_range = value is None or 0 < value < (180 if name == "fov" else math.inf)
            if not (is_in_range or is_infinite_mark):
                raise DepthcueError(
                    f"--{name.replace('_', '-')} cannot be {value}.",
                    "Pass a number of degrees between 0 and 180."
                    if name == "fov"
                    else "Pass a positive number.",
                )
        if self.sky and self.sky == self.holes:
            raise DepthcueError(
                f"The value {self.sky:g} cannot mean both sky and missing depth.",
                "Pass only one of --sky and --holes.",
            )
        if self.encoding and self.depth_scale not in (None, 1, "unknown"):
            raise DepthcueError(
                f"The encoding {self.encoding} has a unit of its own.", "Leave out --depth-scale."
            )
        if self.encoding and self.encoding not in ENCODINGS:
            raise DepthcueError(
                f"There is no encoding {self.encoding!r}.", f"Choose from: {', '.join(ENCODINGS)}."
            )
        if self.intrinsics and min(self.intrinsics.fx, self.intrinsics.fy) <= 0:
            raise DepthcueError(
                "The focal lengths in --intrinsics must be positive, but they are "
                f"{self.intrinsics.fx:g} and {self.intrinsics.fy:g}.",
                "Write the intrinsics as FX,FY,CX,CY, in pixels.",
            )

    @property
    def is_metric(self) -> bool:
        return self.depth_scale != "unknown"

    @property
    def units(self) -> float | None:
        """The files' units per metre, or per pixel of disparity. None if they are not known."""
        if self.depth_scale == "unknown":
            return None
        return 1 if self.encoding else self.depth_scale

    @property
    def fingerprint_data(self) -> list[object]:
        """The settings that `read_depth` depends on, as plain data for a stored hash."""
        numbers = self.baseline or 0, self.disparity_offset, self.units or 0
        return [*map(float, numbers), self.encoding]

    @property
    def depth_format(self) -> DepthFormat:
        """The format of the maps that `read_depth` returns."""
        sky = self.sky or (CARLA_SKY if self.encoding == "carla" and not self.holes else None)
        units = 1 if self.baseline and self.is_metric else self.units
        return DepthFormat(
            units, sky, self.holes, self.radial, self.min_confidence, is_checked=True
        )

    def camera(self, size: Size) -> Intrinsics | None:
        """The intrinsics that the user gave, if any, for images of this (height, width)."""
        return Intrinsics.from_fov(size, self.fov) if self.fov else self.intrinsics


DEFAULT_SETTINGS = FolderSettings()


def read_depth(path: Path, settings: FolderSettings, camera: Intrinsics | None) -> Array:
    """Read a height x width map in the file's own unit. Disparity is converted to metres."""
    values = _read_values(path, settings)
    if not (settings.baseline and camera):
        return values
    pixels = values.astype(np.float64) / (settings.units or 1) + settings.disparity_offset
    known = np.isfinite(values) & (values > 0) & (pixels > 0)
    return np.where(known, settings.baseline * camera.fx / np.where(known, pixels, 1), 0)


def check_unit(path: Path, settings: FolderSettings, camera: Intrinsics | None) -> None:
    """Raise if the settings do not give this map's unit, or give an implausible one."""
    stored = _read_values(path, settings)
    depth_format = settings.depth_format.with_defaults(
        stored.dtype, far_plane(stored, settings.units)
    )
    near = stored[stored < min(depth_format.sky or np.inf, depth_format.holes or np.inf)]
    low, median, high = min_median_max(near if (near > 0).any() else stored)
    observed = (
        f"{path} holds {stored.dtype} from {low:.5g} to {high:.5g}, with a median of {median:.5g}"
    )
    if settings.baseline:
        if camera is None:
            raise DepthcueError(
                "Converting disparity to depth needs the camera's focal length.",
                "Pass --intrinsics or --fov.",
            )
        if settings.depth_scale is None and stored.dtype.kind != "f":
            raise DepthcueError(
                f"The disparity's unit is not known: {observed}.",
                "Pass its units per pixel as --depth-scale. KITTI's disparity maps have 256.",
            )
        metres = min_median_max(read_depth(path, settings, camera))[1]
        fix = "--baseline is in metres, not mm."
    elif {"disp", "disparity"}.intersection(split_words(f"{path.parent.name} {path.stem}")):
        raise DepthcueError(
            f"{path} is named like a disparity map, and disparity is not depth.",
            "To convert it, pass --baseline in metres, --intrinsics and, if needed, "
            "--disparity-offset.",
        )
    elif not settings.is_metric:
        return
    elif settings.units == 1000 and looks_rotated(stored):
        raise DepthcueError(
            f"{path} holds multiples of 8, as SUN RGB-D's depth does, and would be read as "
            "eight times too far away.",
            "Pass --encoding sunrgbd in place of --depth-scale.",
        )
    elif settings.units is None:
        choices = ", ".join(f"{scale} if it is {median / scale:.3g} m" for scale in _USUAL_UNITS)
        raise DepthcueError(
            f"The depth's unit is not known: {observed}.",
            f"Pass its units per metre as --depth-scale. Going by that median, use {choices}. If "
            "each map is only correct up to a scale factor, pass --depth-scale unknown.",
        )
    else:
        metres = median / settings.units
        fix = "--depth-scale is in units per metre: 1000 for millimetres, not 0.001."
    if settings.is_metric and metres and not PLAUSIBLE_DEPTH[0] < metres < PLAUSIBLE_DEPTH[1]:
        raise DepthcueError(
            f"{observed}. That median would be {metres:.3g} m, which is not plausible.",
            f"{fix} If those values are sky, pass --sky.",
        )


def _read_values(path: Path, settings: FolderSettings) -> Array:
    if settings.encoding:
        return ENCODINGS[settings.encoding](path)
    return read_depth_file(path, allow_8_bit=not settings.is_metric)


def min_median_max(values: Array) -> Array:
    """Return the minimum, median and maximum of the valid values, or zeros if there are none."""
    measured = values[np.isfinite(values) & (values > 0)].astype(float)
    return np.percentile(measured, [0, 50, 100]) if measured.size else np.zeros(3)
