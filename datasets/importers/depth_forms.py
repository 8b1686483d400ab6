"""From the values in a depth file to those that are stored: planar, masked, at the image's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Size
from ...core.errors import DepthcueError
from ...core.geometry import Intrinsics, unproject
from ...core.images import read_npy, read_unchanged, resize_nearest
from .sources import Source

BELIEVABLE = 0.01, 1000  # metres, for a map's median
MIXED_UNITS_FIX = (
    "Import each folder by itself, with its own --depth-scale, into the same data set."
)
STRAY_VALUES = 60_000  # from which on some depth cameras write errors into 16 bits
_ALWAYS_SKY = 10_000  # metres
_SKY_IN_ANY_UNIT = 1e9
_LARGEST_FLOAT = 1e38  # like infinity, it may mark a hole
_LARGEST_HALF = 65504
_USUAL_FAR_PLANE, _NEAREST_FAR_PLANE = 1000, 500  # metres
_FAR_PLANE_SHARE = 0.05  # of a map's pixels
_MOST_STRETCH = 0.02  # between the shapes of a map and its image


@dataclass(frozen=True)
class DepthForm:
    """What the values of some depth files mean."""

    units: float | None  # per metre; None if each map has a scale of its own
    sky: float | None = None  # values from this one on are beyond range
    holes: float | None = None  # and from this one on, no measurement
    is_radial: bool = False  # they are distances along the ray
    min_confidence: float | None = None
    is_checked: bool = False  # the unit is the user's word, so each map is held against it
    is_sky_inferred: bool = False

    def suited_to(
        self, dtype: np.dtype, plane: float | None, has_strays: bool = False
    ) -> DepthForm:
        """With the defaults for maps of that type, of which some end at that far plane.

        The largest value of a type marks holes as often as sky. As a hole it does no harm.
        Where maps have stray values just below it, those become holes too.
        """
        if self.sky or self.holes:
            return self
        if dtype.kind != "f":
            holes = STRAY_VALUES if has_strays else 65535
            return replace(self, holes=holes) if self.units and dtype == np.uint16 else self
        sky = plane or min(_ALWAYS_SKY * (self.units or math.inf), _SKY_IN_ANY_UNIT)
        return replace(self, sky=sky, holes=_LARGEST_FLOAT, is_sky_inferred=True)

    def source(
        self, raw: Source, masks: Sequence[Path], size: Size, camera: Intrinsics | None, dtype: str
    ) -> Source:
        """The map as it is stored, for an image of that size. `dtype` is that of its neighbours."""
        if self.is_radial and camera is None:
            raise DepthcueError(
                f"{raw.name} holds distance along the ray, which only its camera can make planar.",
                "Give --fov or --intrinsics.",
            )
        masks = () if self.min_confidence == 0 else masks
        read = partial(self._read, raw, masks, size, camera, dtype)
        return Source(raw.name, read, (*raw.files, *masks))

    def _read(
        self, raw: Source, masks: Sequence[Path], size: Size, camera: Intrinsics | None, dtype: str
    ) -> Array:
        values = raw.read()
        if values.dtype == np.float16:  # it cannot be compared with larger numbers
            values = values.astype(np.float32)
        _require_same_view(values.shape, size, raw.name)
        if self.holes:
            is_hole = values >= self.holes
            if self.sky and self.sky > self.holes:
                is_hole &= values < self.sky
            values = np.where(is_hole, 0, values) if is_hole.any() else values
        if self.is_checked and self.units:
            self._check(values, raw.name, self.units, dtype)
        values = _resampled(values, size)
        for path in masks:
            mask = read_mask(path)
            _require_same_view(mask.shape, size, str(path))
            is_graded = self.min_confidence and "conf" in "/".join(path.parts[-3:]).lower()
            trusted = mask >= self.min_confidence if is_graded else mask > 0
            values = np.where(resize_nearest(trusted.view(np.uint8), size), values, 0)
        if self.is_radial and camera:
            planar = (values / _ray_lengths(size, camera)).astype(np.float32)
            return np.where(values >= self.sky, np.inf, planar) if self.sky else planar
        return values

    def _check(self, values: Array, name: str, units: float, dtype: str) -> None:
        if values.dtype.kind != "f" and np.dtype(dtype).kind == "f":
            raise DepthcueError(
                f"{name} holds {values.dtype} among maps of floats, so its unit may be another.",
                "Save all depth maps of a folder in one type: uint16 or float32.",
            )
        some = thinned(values)
        measured = some[(some > 0) & (some < (self.sky or np.inf))] / units
        is_dense = measured.size > some.size / 2
        if is_dense and (measured.max() < BELIEVABLE[0] or measured.min() > BELIEVABLE[1]):
            raise DepthcueError(
                f"{name} would lie between {measured.min():.3g} and {measured.max():.3g} m, so it "
                "seems to be in another unit than the other maps.",
                MIXED_UNITS_FIX,
            )
        top = _flat_top(some) if self.is_sky_inferred else None
        if top and self.sky and top < self.sky:
            is_apart = top / units >= _NEAREST_FAR_PLANE and some[some < top].max() < top / 2
            if is_apart or far_plane(values, units):
                raise DepthcueError(
                    f"Much of {name} holds {top:g}, which would be {top / units:g} m.",
                    f"Give --sky {top:g} if that is sky, --holes {top:g} if it is no measurement, "
                    "or --sky inf if it is true depth.",
                )


def far_plane(values: Array, units: float | None) -> float | None:
    """Where renderers usually stop, if much of a map lies there: 1 km, or the end of float16."""
    top = _flat_top(thinned(values)) if values.dtype.kind == "f" else None
    if not (top and units) or top / units >= _ALWAYS_SKY:
        return None
    return top if top in (_USUAL_FAR_PLANE * units, _LARGEST_HALF) else None


def _flat_top(values: Array) -> float | None:
    """The largest value, if it fills part of the map."""
    top = float(np.max(values, where=values < _LARGEST_FLOAT, initial=0))
    has_nearer = ((values > 0) & (values < top)).any()
    return top if has_nearer and np.mean(values == top) > _FAR_PLANE_SHARE else None


def thinned(values: Array) -> Array:
    """A few thousand pixels, evenly spread, as float64."""
    step = max(1, math.isqrt(values.size // 4000))
    return values[::step, ::step].astype(float)


def read_mask(path: Path) -> Array:
    mask = read_npy(path).squeeze() if path.suffix.lower() == ".npy" else read_unchanged(path)
    return mask[..., :3].max(axis=-1) if mask.ndim == 3 else mask


def _require_same_view(shape: Sequence[int], size: Size, name: str) -> None:
    if len(shape) != 2 or not shape[0] * shape[1]:
        raise DepthcueError(
            f"{name} is no map: its shape is {shape}.", "Save it as rows x columns."
        )
    if abs(shape[1] / shape[0] * size[0] / size[1] - 1) > _MOST_STRETCH:
        raise DepthcueError(
            f"{name} is {shape[1]}x{shape[0]}, but its images are {size[1]}x{size[0]}, "
            "so they do not show the same view.",
            "Register depth to the colour camera, neither cropped nor turned. Its size may differ.",
        )


def _resampled(values: Array, size: Size) -> Array:
    if values.shape == size:
        return values
    is_known_to_opencv = values.dtype in (np.uint8, np.uint16, np.float32)
    return resize_nearest(np.ascontiguousarray(values, None if is_known_to_opencv else float), size)


@lru_cache(maxsize=4)
def _ray_lengths(size: Size, camera: Intrinsics) -> Array:
    """From the camera to each pixel's point on the plane at depth 1."""
    return np.linalg.norm(unproject(np.ones(size, np.float32), camera), axis=-1)
