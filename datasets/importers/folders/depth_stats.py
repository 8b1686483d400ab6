"""Statistics of a few of a folder's depth maps, to catch wrong units before anything is stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....core.arrays import Array, Size
from ....core.errors import DepthcueError
from ..depth_formats import MIXED_UNITS_FIX, STRAY_VALUES, DepthFormat, far_plane, sample_pixels
from ..settings import FolderSettings, min_median_max

_MAX_RATIO, _MAX_RATIO_ACROSS_TYPES = 200, 30  # between the medians of maps in one unit


@dataclass(frozen=True)
class DepthStats:
    """A summary of one depth map, in the file's own unit."""

    path: Path
    size: Size
    dtype: np.dtype
    median: float  # 0 if no pixel has depth
    far_plane: float | None
    hole_value: float | None  # 65535 or infinity, if the map contains it
    has_strays: bool  # whether it has isolated values just below 65535

    @classmethod
    def from_map(cls, path: Path, values: Array, depth_format: DepthFormat) -> DepthStats:
        sample, plane = sample_pixels(values), far_plane(values, depth_format.units)
        depth_format = depth_format.with_defaults(values.dtype, plane)
        near = sample[sample < min(depth_format.sky or np.inf, depth_format.holes or np.inf)]
        median = min_median_max(near)[1]
        is_sensor = values.dtype == np.uint16 and bool(depth_format.units) and 0 < median < 10_000
        has_strays = bool(
            is_sensor and (near > STRAY_VALUES).sum() > (near > STRAY_VALUES / 2).sum() / 2
        )
        top = float(np.max(sample, where=sample >= (depth_format.holes or np.inf), initial=0))
        size = values.shape[0], values.shape[1]
        return cls(path, size, values.dtype, median, plane, top or None, has_strays)


def refuse_mixed_units(samples: list[DepthStats], units: float) -> None:
    """Raise if the maps' medians differ so much that they cannot all be in the same unit."""
    measured = sorted((each for each in samples if each.median), key=lambda each: each.median)
    for each in measured:
        usual = measured[len(measured) // 2]
        factor = max(each.median / usual.median, usual.median / each.median)
        is_same_kind = each.dtype.kind == usual.dtype.kind
        if factor > (_MAX_RATIO if is_same_kind else _MAX_RATIO_ACROSS_TYPES):
            raise DepthcueError(
                f"These maps seem to be in different units: {each.path} would lie at "
                f"{each.median / units:.3g} m, and {usual.path} at {usual.median / units:.3g} m.",
                MIXED_UNITS_FIX,
            )


def notes_on_values(
    samples: list[DepthStats], plane: float | None, settings: FolderSettings
) -> Iterator[str]:
    """Tell the user which values were treated as sky or as missing depth by default."""
    if settings.depth_format.sky or settings.holes:
        return
    if plane:
        yield (
            f"The value {plane:g} is treated as sky. If it means missing depth, pass --holes "
            f"{plane:g}."
        )
    if top := next((each.hole_value for each in samples if each.hole_value), None):
        yield f"The value {top:g} is treated as missing depth. If it means sky, pass --sky {top:g}."
    if odd := next((each.path for each in samples if each.has_strays), None):
        yield (
            f"{odd} has stray values of {STRAY_VALUES} or more, so such values are treated as "
            "missing depth. If they are real depth, pass --holes 65535."
        )
