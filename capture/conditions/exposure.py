"""Finding a fixed exposure by trial, because its units depend on a project's settings."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from ...core.errors import DepthcueError
from ..checks.screening import clipped_share
from ..planning.plan import Condition
from ..shots import Shot
from .appearance import Appearance

MID_GREY = 118.0
_NIGHT_GREY = 44.0
_DIM, _BLACK = 30.0, 4.0  # mean grey levels below which we brighten, and refuse, an image
_MAX_CLIPPED = 0.25
_STOPS = np.linspace(-21, 21, 127).round(2).tolist()  # in thirds of a stop

ShotsAtExposure = Callable[[float], Sequence[Shot]]  # takes shots at an exposure bias


def find_exposure(shots_at: ShotsAtExposure, brightness: float) -> float:
    """Return the lowest exposure bias, in stops, that gives this mean grey level."""
    index = bisect_left(
        _STOPS, brightness, key=lambda stops: Appearance.from_shots(shots_at(stops)).brightness
    )
    return _STOPS[min(index, len(_STOPS) - 1)]


def exposure_for(
    condition: Condition, shots_at: ShotsAtExposure, first: Appearance | None
) -> float:
    """Choose a condition's exposure bias, in stops.

    It keeps the first condition's if possible, so that night really is darker than day.
    """
    lowest, highest = condition.brightness
    wanted = MID_GREY if lowest + 20 <= MID_GREY <= highest - 20 else (lowest + highest) / 2
    if first is None or first.exposure is None:
        return find_exposure(shots_at, wanted)
    shots = shots_at(first.exposure)
    found = Appearance.from_shots(shots).brightness
    if max(lowest, _DIM) <= found <= highest and _clipped(shots) <= _MAX_CLIPPED:
        return first.exposure
    # If night did not come, do not fake it by darkening the day, or the other way round.
    if min(found, first.brightness) > highest or max(found, first.brightness) < lowest:
        return first.exposure
    return find_exposure(shots_at, min(wanted, _NIGHT_GREY) if lowest < _DIM > found else wanted)


def check_exposure(condition: Condition, shots: Sequence[Shot]) -> None:
    """Raise if the shots are black, overexposed or outside the condition's brightness range."""
    brightness, (lowest, highest) = Appearance.from_shots(shots).brightness, condition.brightness
    if brightness < _BLACK:
        raise DepthcueError(
            f"The image is black in {condition.name}: its brightness is {brightness:.0f} of 255.",
            "Add lamps or moonlight to the level, or remove this condition from the plan.",
        )
    if (clipped := _clipped(shots)) > _MAX_CLIPPED:
        raise DepthcueError(
            f"The image is overexposed in {condition.name}: {clipped:.0%} of the pixels other "
            "than sky are pure white.",
            "Remove `exposure_bias` from the plan, and give the camera the command "
            "`vset /camera/{camera}/auto_brightness 1 1`. The recorder then finds the exposure.",
        )
    if not lowest <= brightness <= highest:
        raise DepthcueError(
            f"The image does not look like {condition.name}: its brightness is {brightness:.0f}, "
            f"but the plan expects {lowest:g} to {highest:g}.",
            "Restart the level if an earlier run left it in another condition. Otherwise, "
            "correct this condition's commands, set a fixed exposure, or widen its `brightness`.",
        )


def _clipped(shots: Sequence[Shot]) -> float:
    return float(np.mean([clipped_share(shot) for shot in shots]))
