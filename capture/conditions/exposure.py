"""Finding a fixed exposure by looking, since its units depend on a project's settings."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from ...core.errors import DepthcueError
from ..checks.screening import clipped_share
from ..planning.plan import Condition
from ..shots import Shot
from .looks import Look

MID_GREY = 118.0
_NIGHT_GREY = 44.0
_DIM, _BLACK = 30.0, 4.0  # mean grey levels: one that we brighten, and one that we refuse
_MOST_CLIPPED = 0.25
_STOPS = np.linspace(-21, 21, 127).round(2).tolist()  # in thirds

Exposing = Callable[[float], Sequence[Shot]]  # the shots at an exposure bias


def meter(shots_at: Exposing, brightness: float) -> float:
    """The least bias, in stops, that gives this mean grey level."""
    index = bisect_left(_STOPS, brightness, key=lambda stops: Look.of(shots_at(stops)).brightness)
    return _STOPS[min(index, len(_STOPS) - 1)]


def exposure_for(condition: Condition, shots_at: Exposing, first: Look | None) -> float:
    """That of the first condition if it will do, so that the two differ as their light does."""
    lowest, highest = condition.brightness
    wanted = MID_GREY if lowest + 20 <= MID_GREY <= highest - 20 else (lowest + highest) / 2
    if first is None or first.exposure is None:
        return meter(shots_at, wanted)
    shots = shots_at(first.exposure)
    found = Look.of(shots).brightness
    if max(lowest, _DIM) <= found <= highest and _clipped(shots) <= _MOST_CLIPPED:
        return first.exposure
    # A night that did not fall must not be faked by darkening the day, nor the reverse.
    if min(found, first.brightness) > highest or max(found, first.brightness) < lowest:
        return first.exposure
    return meter(shots_at, min(wanted, _NIGHT_GREY) if lowest < _DIM > found else wanted)


def check_exposure(condition: Condition, shots: Sequence[Shot]) -> None:
    brightness, (lowest, highest) = Look.of(shots).brightness, condition.brightness
    if brightness < _BLACK:
        raise DepthcueError(
            f"The picture is black in {condition.name}: its brightness is {brightness:.0f} of 255.",
            "Give the level lamps or moonlight, or take this condition out of the plan.",
        )
    if (clipped := _clipped(shots)) > _MOST_CLIPPED:
        raise DepthcueError(
            f"The picture is overexposed in {condition.name}: "
            f"{clipped:.0%} of what is not sky is pure white.",
            "Take `exposure_bias` out of the plan, and give the camera the command "
            "`vset /camera/{camera}/auto_brightness 1 1`. The recorder then finds the exposure.",
        )
    if not lowest <= brightness <= highest:
        raise DepthcueError(
            f"The picture does not look like {condition.name}: its brightness is "
            f"{brightness:.0f}, and the plan expects {lowest:g} to {highest:g}.",
            "Restart the level if an earlier run left it in another condition. Otherwise "
            "mend this condition's commands, fix the exposure, or widen its `brightness`.",
        )


def _clipped(shots: Sequence[Shot]) -> float:
    return float(np.mean([clipped_share(shot) for shot in shots]))
