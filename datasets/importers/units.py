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
from .depth_forms import BELIEVABLE, DepthForm, far_plane
from .encodings import CARLA_SKY, ENCODINGS, looks_rotated
from .folders.names import split_words

_USUAL_UNITS = 1, 100, 256, 1000, 5000


@dataclass(frozen=True)
class FolderSettings:
    """The options of `dataset import folder`. A known layout needs none of them."""

    depth: Path | None = None  # the folder of depth maps, if it is another
    listing: Path | None = None  # a file that names the pairs
    depth_scale: float | Literal["unknown"] | None = None  # units per metre
    sky: float | None = None  # values from this one on are beyond range
    baseline: float | None = None  # in metres, if the maps hold disparity
    disparity_offset: float = 0
    intrinsics: Intrinsics | None = None
    fov: float | None = None  # horizontal, in degrees
    protocol: str = "full"  # gives the frames their valid window and usual protocol
    holes: float | None = None  # values from this one on are no measurement
    radial: bool = False  # the maps hold distance along the ray
    min_confidence: float | None = None  # by default, all that is above 0; 0 ignores masks too
    encoding: str | None = None  # "carla", "airsim", "float16" or "sunrgbd"
    poses: bool = True  # whether to read them

    def __post_init__(self) -> None:
        for name in ("depth_scale", "sky", "holes", "baseline", "fov"):
            value = self.units if name == "depth_scale" else getattr(self, name)
            is_infinite_mark = name in ("sky", "holes") and value == math.inf
            is_in_range = value is None or 0 < value < (180 if name == "fov" else math.inf)
            if not (is_in_range or is_infinite_mark):
                raise DepthcueError(
                    f"{name} cannot be {value}.", "Give a positive number in range."
                )
        if self.sky and self.sky == self.holes:
            raise DepthcueError(
                f"{self.sky:g} cannot be both sky and a hole.",
                "Give only one of --sky and --holes.",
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
            raise DepthcueError("A focal length must be positive.", "Give them as FX,FY,CX,CY.")

    @property
    def is_metric(self) -> bool:
        return self.depth_scale != "unknown"

    @property
    def units(self) -> float | None:
        """Per metre, or per pixel of disparity, where they are known."""
        if self.depth_scale == "unknown":
            return None
        return 1 if self.encoding else self.depth_scale

    @property
    def reading(self) -> list[object]:
        """All that `read_depth` depends on, as plain data."""
        numbers = self.baseline or 0, self.disparity_offset, self.units or 0
        return [*map(float, numbers), self.encoding]

    @property
    def form(self) -> DepthForm:
        """Of the maps that `read_depth` gives."""
        sky = self.sky or (CARLA_SKY if self.encoding == "carla" and not self.holes else None)
        units = 1 if self.baseline and self.is_metric else self.units
        return DepthForm(units, sky, self.holes, self.radial, self.min_confidence, is_checked=True)

    def camera(self, size: Size) -> Intrinsics | None:
        return Intrinsics.from_fov(size, self.fov) if self.fov else self.intrinsics


PLAIN = FolderSettings()


def read_depth(path: Path, settings: FolderSettings, camera: Intrinsics | None) -> Array:
    """In the file's own unit, or in metres if it holds disparity."""
    values = _read_values(path, settings)
    if not (settings.baseline and camera):
        return values
    pixels = values.astype(np.float64) / (settings.units or 1) + settings.disparity_offset
    known = np.isfinite(values) & (values > 0) & (pixels > 0)
    return np.where(known, settings.baseline * camera.fx / np.where(known, pixels, 1), 0)


def check_unit(path: Path, settings: FolderSettings, camera: Intrinsics | None) -> None:
    """Refuse settings that leave the unit of this map open, or cannot be true of it."""
    stored = _read_values(path, settings)
    form = settings.form.suited_to(stored.dtype, far_plane(stored, settings.units))
    near = stored[stored < min(form.sky or np.inf, form.holes or np.inf)]
    low, median, high = spread(near if (near > 0).any() else stored)
    seen = (
        f"{path} holds {stored.dtype} from {low:.5g} to {high:.5g}, and {median:.5g} in the middle"
    )
    if settings.baseline:
        if camera is None:
            raise DepthcueError("Disparity needs a focal length.", "Give --intrinsics or --fov.")
        if settings.depth_scale is None and stored.dtype.kind != "f":
            raise DepthcueError(
                f"The disparity's unit is not known: {seen}.",
                "Give its units per pixel as --depth-scale: 256 for KITTI's.",
            )
        metres = spread(read_depth(path, settings, camera))[1]
        fix = "--baseline is in metres, not mm."
    elif {"disp", "disparity"}.intersection(split_words(f"{path.parent.name} {path.stem}")):
        raise DepthcueError(
            f"{path} is named as disparity, which is not depth.",
            "Give --baseline in metres, --intrinsics, and any --disparity-offset.",
        )
    elif not settings.is_metric:
        return
    elif settings.units == 1000 and looks_rotated(stored):
        raise DepthcueError(
            f"{path} holds multiples of 8, as SUN RGB-D's depth does, and would be read as "
            "eight times too far away.",
            "Give --encoding sunrgbd in place of --depth-scale.",
        )
    elif settings.units is None:
        choices = ", ".join(f"{scale} if {median / scale:.3g} m" for scale in _USUAL_UNITS)
        raise DepthcueError(
            f"The depth's unit is not known: {seen}.",
            f"Give its units per metre as --depth-scale. For that middle value: {choices}. "
            "If each map is only right up to a scale, give --depth-scale unknown.",
        )
    else:
        metres = median / settings.units
        fix = "--depth-scale is in units per metre: 1000 for millimetres, not 0.001."
    if settings.is_metric and metres and not BELIEVABLE[0] < metres < BELIEVABLE[1]:
        raise DepthcueError(
            f"{seen}, which would be {metres:.3g} m.", f"{fix} If that is sky, give --sky."
        )


def _read_values(path: Path, settings: FolderSettings) -> Array:
    if settings.encoding:
        return ENCODINGS[settings.encoding](path)
    return read_depth_file(path, allow_8_bit=not settings.is_metric)


def spread(values: Array) -> Array:
    """The lowest, median and highest of those that are measured."""
    measured = values[np.isfinite(values) & (values > 0)].astype(float)
    return np.percentile(measured, [0, 50, 100]) if measured.size else np.zeros(3)
