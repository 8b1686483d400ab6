"""A look at some of a folder's depth maps, before any is stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....core.arrays import Array, Size
from ....core.errors import DepthcueError
from ..depth_forms import MIXED_UNITS_FIX, STRAY_VALUES, DepthForm, far_plane, thinned
from ..units import FolderSettings, spread

_MOST_SPREAD, _MOST_SPREAD_ACROSS_TYPES = 200, 30  # between the medians of maps in one unit


@dataclass(frozen=True)
class Glance:
    """What one depth map shows of the others in its folder."""

    path: Path
    size: Size
    dtype: np.dtype
    median: float  # 0 if nothing is measured
    far_plane: float | None
    top_mark: float | None  # 65535 or infinity, if it holds that
    has_strays: bool  # near the top of 16 bits, far from all else

    @classmethod
    def at(cls, path: Path, values: Array, form: DepthForm) -> Glance:
        some, plane = thinned(values), far_plane(values, form.units)
        form = form.suited_to(values.dtype, plane)
        near = some[some < min(form.sky or np.inf, form.holes or np.inf)]
        median = spread(near)[1]
        is_sensor = values.dtype == np.uint16 and bool(form.units) and 0 < median < 10_000
        has_strays = bool(
            is_sensor and (near > STRAY_VALUES).sum() > (near > STRAY_VALUES / 2).sum() / 2
        )
        top = float(np.max(some, where=some >= (form.holes or np.inf), initial=0))
        size = values.shape[0], values.shape[1]
        return cls(path, size, values.dtype, median, plane, top or None, has_strays)


def refuse_mixed_units(glances: list[Glance], units: float) -> None:
    """One unit is given for all maps, though a folder may have come from another program."""
    measured = sorted((each for each in glances if each.median), key=lambda each: each.median)
    for each in measured:
        usual = measured[len(measured) // 2]
        factor = max(each.median / usual.median, usual.median / each.median)
        is_same_kind = each.dtype.kind == usual.dtype.kind
        if factor > (_MOST_SPREAD if is_same_kind else _MOST_SPREAD_ACROSS_TYPES):
            raise DepthcueError(
                f"These maps seem to be in different units: {each.path} would lie at "
                f"{each.median / units:.3g} m, and {usual.path} at {usual.median / units:.3g} m.",
                MIXED_UNITS_FIX,
            )


def notes_on_values(
    glances: list[Glance], plane: float | None, settings: FolderSettings
) -> Iterator[str]:
    """What was taken as sky or as a hole without the user's word."""
    if settings.form.sky or settings.holes:
        return
    if plane:
        yield f"The value {plane:g} is taken as sky. If it is not, give --holes {plane:g}."
    if top := next((each.top_mark for each in glances if each.top_mark), None):
        yield f"The value {top:g} is taken as a hole. If it is sky, give --sky {top:g}."
    if odd := next((each.path for each in glances if each.has_strays), None):
        yield (
            f"{odd} has stray values from {STRAY_VALUES} on, so such values are taken as holes. "
            "If they are true depth, give --holes 65535."
        )
