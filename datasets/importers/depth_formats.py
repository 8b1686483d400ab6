"""Converting a depth file's values to what is stored: planar, masked and at the image's size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...core.arrays import Array, Size
from ...core.errors import DepthcueError
from ...core.geometry import Intrinsics, ray_lengths
from ...core.images import read_npy, read_unchanged, resize_nearest
from .sources import Source

PLAUSIBLE_DEPTH = 0.01, 1000  # the range in metres that a map's median must lie in
MIXED_UNITS_FIX = (
    "Import each folder separately, with its own --depth-scale, into the same data set."
)
STRAY_VALUES = 60_000  # some depth cameras write errors as 16-bit values above this
_SKY_METRES = 10_000  # metres
_SKY_IN_ANY_UNIT = 1e9
_LARGEST_FLOAT = 1e38  # like infinity, this may mark missing depth
_FLOAT16_MAX = 65504
_USUAL_FAR_PLANE, _NEAREST_FAR_PLANE = 1000, 500  # metres
_FAR_PLANE_SHARE = 0.05  # of a map's pixels
_MAX_STRETCH = 0.02  # between the aspect ratios of a map and its image


@dataclass(frozen=True)
class DepthFormat:
    """What the values in a recording's depth files mean.

    The order of the fields matters, because a hash of their values is stored with each sequence.
    """

    units: float | None  # per metre; None if each map has a scale of its own
    sky: float | None = None  # values at or above this one are sky
    holes: float | None = None  # values at or above this one are missing depth
    is_radial: bool = False  # whether the values are distances along the ray
    min_confidence: float | None = None
    is_checked: bool = False  # the user gave the unit, so each map is checked against it
    is_sky_inferred: bool = False  # `sky` is a default, not the user's choice

    def with_defaults(
        self, dtype: np.dtype, plane: float | None, has_strays: bool = False
    ) -> DepthFormat:
        """Fill in `sky` and `holes`, unless one of them is already set.

        A dtype's largest value marks missing depth as often as sky, so it is treated as missing,
        which does no harm in training.

        Args:
            dtype: The type of the depth files.
            plane: The value of a renderer's far plane, if the maps show one.
            has_strays: Whether the maps have sensor errors just below 65535.
        """
        if self.sky or self.holes:
            return self
        if dtype.kind != "f":
            holes = STRAY_VALUES if has_strays else 65535
            return replace(self, holes=holes) if self.units and dtype == np.uint16 else self
        sky = plane or min(_SKY_METRES * (self.units or math.inf), _SKY_IN_ANY_UNIT)
        return replace(self, sky=sky, holes=_LARGEST_FLOAT, is_sky_inferred=True)

    def source(
        self, raw: Source, masks: Sequence[Path], size: Size, camera: Intrinsics | None, dtype: str
    ) -> Source:
        """Wrap `raw` so that it reads as planar, masked depth at the image's `size`.

        `dtype` is the type of the recording's other depth files.
        """
        if self.is_radial and camera is None:
            raise DepthcueError(
                f"{raw.name} holds distance along the ray, and converting that to planar depth "
                "needs the camera's intrinsics.",
                "Pass --fov or --intrinsics.",
            )
        masks = () if self.min_confidence == 0 else masks
        read = partial(self._read, raw, masks, size, camera, dtype)
        return Source(raw.name, read, (*raw.files, *masks))

    def _read(
        self, raw: Source, masks: Sequence[Path], size: Size, camera: Intrinsics | None, dtype: str
    ) -> Array:
        values = raw.read()
        if values.dtype == np.float16:  # float16 overflows in the comparisons below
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
            is_confidence = self.min_confidence and "conf" in "/".join(path.parts[-3:]).lower()
            trusted = mask >= self.min_confidence if is_confidence else mask > 0
            values = np.where(resize_nearest(trusted.view(np.uint8), size), values, 0)
        if self.is_radial and camera:
            planar = (values / ray_lengths(size, camera)).astype(np.float32)
            return np.where(values >= self.sky, np.inf, planar) if self.sky else planar
        return values

    def _check(self, values: Array, name: str, units: float, dtype: str) -> None:
        if values.dtype.kind != "f" and np.dtype(dtype).kind == "f":
            raise DepthcueError(
                f"{name} holds {values.dtype} among maps of floats, so it may be in a different "
                "unit.",
                "Save all depth maps of a folder in one type: uint16 or float32.",
            )
        sample = sample_pixels(values)
        measured = sample[(sample > 0) & (sample < (self.sky or np.inf))] / units
        is_dense = measured.size > sample.size / 2
        if is_dense and (
            measured.max() < PLAUSIBLE_DEPTH[0] or measured.min() > PLAUSIBLE_DEPTH[1]
        ):
            raise DepthcueError(
                f"{name} would lie between {measured.min():.3g} and {measured.max():.3g} m, so it "
                "seems to be in a different unit from the other maps.",
                MIXED_UNITS_FIX,
            )
        top = _plateau(sample) if self.is_sky_inferred else None
        if top and self.sky and top < self.sky:
            is_apart = top / units >= _NEAREST_FAR_PLANE and sample[sample < top].max() < top / 2
            if is_apart or far_plane(values, units):
                raise DepthcueError(
                    f"Much of {name} holds {top:g}, which would be {top / units:g} m.",
                    f"Pass --sky {top:g} if that is sky, --holes {top:g} if it is missing depth, "
                    "or --sky inf if it is real depth.",
                )


def far_plane(values: Array, units: float | None) -> float | None:
    """Return 1 km or float16's maximum if a rendered map is clipped there, or else None."""
    top = _plateau(sample_pixels(values)) if values.dtype.kind == "f" else None
    if not (top and units) or top / units >= _SKY_METRES:
        return None
    return top if top in (_USUAL_FAR_PLANE * units, _FLOAT16_MAX) else None


def _plateau(values: Array) -> float | None:
    """Return the map's largest value if it covers a sizeable part of the map, or else None."""
    top = float(np.max(values, where=values < _LARGEST_FLOAT, initial=0))
    has_nearer = ((values > 0) & (values < top)).any()
    return top if has_nearer and np.mean(values == top) > _FAR_PLANE_SHARE else None


def sample_pixels(values: Array) -> Array:
    """Take a regular grid of a few thousand pixels, as float64."""
    step = max(1, math.isqrt(values.size // 4000))
    return values[::step, ::step].astype(float)


def read_mask(path: Path) -> Array:
    """Read a mask or confidence map as a height x width array."""
    mask = read_npy(path).squeeze() if path.suffix.lower() == ".npy" else read_unchanged(path)
    return mask[..., :3].max(axis=-1) if mask.ndim == 3 else mask


def _require_same_view(shape: Sequence[int], size: Size, name: str) -> None:
    if len(shape) != 2 or not shape[0] * shape[1]:
        raise DepthcueError(
            f"{name} is not a 2D map: its shape is {shape}.",
            "Save it as an array of height x width.",
        )
    if abs(shape[1] / shape[0] * size[0] / size[1] - 1) > _MAX_STRETCH:
        raise DepthcueError(
            f"{name} is {shape[1]}x{shape[0]}, but its images are {size[1]}x{size[0]}, "
            "so they do not show the same view.",
            "Register the depth to the colour camera, without cropping or rotating it. Its "
            "resolution may differ, but its aspect ratio may not.",
        )


def _resampled(values: Array, size: Size) -> Array:
    if values.shape == size:
        return values
    is_known_to_opencv = values.dtype in (np.uint8, np.uint16, np.float32)
    return resize_nearest(np.ascontiguousarray(values, None if is_known_to_opencv else float), size)
