"""Checks that an engine gives true pictures and depth, made before anything is stored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.errors import DepthcueError
from .passes import views_ahead
from .plan import Condition, Route
from .rig import Rig, Shot
from .screening import check_picture_moved, is_blank, is_usable
from .warping import agreement
from .weather import Weather

_PLACES_TRIED = 5
_LEAST_AGREEMENT = 0.7
_MOST_COLOUR_MISSES = 0.05
_UPDATE = "Update the UnrealCV plugin to its 5.2 branch."


@dataclass(frozen=True)
class Finding:
    engine: str
    check: str
    outcome: str  # "passed", "waived" or "postponed"
    detail: str


def preflight(rig: Rig, weather: Weather, conditions: Sequence[Condition]) -> list[Finding]:
    """Run every check, or raise at the first that fails. Permanent conditions are not set."""
    engine = rig.connection.name
    findings = [Finding(engine, "engine", "passed", f"UnrealCV {rig.version}, level {rig.level}")]
    reversible = [condition for condition in conditions if not condition.permanent]
    # A level without pictures would fail the weather's checks too, with the wrong remedy.
    findings.append(Finding(engine, "pictures", "passed", _check_pictures(rig)))
    for condition in reversible:
        weather.set(condition)
        findings.append(Finding(engine, condition.name, "passed", "looks as it should"))
    if len(reversible) > 1:
        weather.set(reversible[0])  # the way back works too, and the rest is best seen by day
    for check, run in _DEPTH_CHECKS.items():
        try:
            findings.append(Finding(engine, check, "passed", run(rig)))
        except _Failure as failure:
            if check not in rig.plan.waive:
                waiver = f'If you know the check to be wrong, add "{check}" to `waive` in the plan.'
                raise DepthcueError(failure.problem, f"{failure.fix} {waiver}") from None
            findings.append(Finding(engine, check, "waived", failure.problem))
    later = "cannot be undone, so it is checked when its passes begin"
    return findings + [
        Finding(engine, c.name, "postponed", later) for c in conditions if c.permanent
    ]


class _Failure(DepthcueError):
    """Of a check that rests on a threshold, and that a plan may therefore waive."""


def _check_pictures(rig: Rig) -> str:
    first = _open_view(rig, rig.plan.paths[0])
    second = rig.take(first.view.moved(ahead=0.5).turned(yaw=30))
    check_picture_moved(first, second)
    if np.array_equal(first.depth, second.depth):
        raise DepthcueError("The camera is stuck: it moves, but its depth stays the same.", _UPDATE)
    with rig.paused():
        once, again = rig.follow([first.view] * 2)
        if not rig.is_paused() or np.isclose(once.depth, again.depth, rtol=0.01).mean() < 0.99:
            raise DepthcueError(
                "The game does not pause, so a frame's picture and depth may not match.",
                "Use a game mode that can be paused (`bPauseable`).",
            )
    return "picture and depth follow the camera, and stand still in a pause"


def _check_units(rig: Rig) -> str:
    """Straight below, the ground comes nearer by as much as the camera sinks."""
    path = rig.plan.paths[0]
    high = _open_view(rig, path).view.turned(pitch=-90)
    step = min(1.0, max(path.height / 2, 0.1))
    with rig.paused():
        shots = list(rig.follow([high, high.moved(up=-step)]))
    height, width = rig.plan.camera.size
    before, after = (float(shot.depth[height // 2, width // 2]) for shot in shots)
    found = f"a step of {step:.2f} m towards the ground changed depth by {before - after:.3f} m"
    if not abs(before - after - step) < 0.05 * step:
        raise _Failure(
            f"Depth is not in centimetres: {found}.",
            f"See that the path {path.name} starts on solid ground. If it does: {_UPDATE}",
        )
    return found


def _check_planar(rig: Rig) -> str:
    """Turning on the spot changes a point's planar depth, but not its distance."""
    camera = rig.plan.camera
    rows, columns = np.indices(camera.size)
    k = camera.intrinsics
    ray_lengths = np.hypot(np.hypot((columns - k.cx) / k.fx, (rows - k.cy) / k.fy), 1)
    view = _open_view(rig, rig.plan.paths[0]).view
    with rig.paused():
        shots = list(rig.follow([view, view.turned(yaw=camera.fov / 3)]))
    flattened = [replace(shot, depth=(shot.depth / ray_lengths).astype("f4")) for shot in shots]
    planar, radial = (agreement(first, second, k).depth for first, second in (shots, flattened))
    if radial > max(planar, _LEAST_AGREEMENT):
        raise _Failure(
            "Depth is radial: it is the distance from the camera, not along its axis.",
            f"Plugins of version 0.3 do this. {_UPDATE}",
        )
    return f"{planar:.0%} of pixels agree after a turn, and {radial:.0%} if depth were radial"


def _check_reprojection(rig: Rig) -> str:
    first = _open_view(rig, rig.plan.paths[0]).view
    turn = rig.plan.camera.fov / 9
    second = first.moved(ahead=0.5, right=0.2, up=0.1).turned(pitch=-turn, yaw=turn, roll=15)
    with rig.paused():
        source, target = rig.follow([first, second])
    share = agreement(source, target, rig.plan.camera.intrinsics).depth
    if share < _LEAST_AGREEMENT:
        raise _Failure(
            f"Two views do not reproject onto each other: {share:.0%} of their pixels agree.",
            f"The camera's field of view or axes are not what it reports. {_UPDATE}",
        )
    return f"{share:.0%} of pixels agree after a step with pitch, yaw and roll"


def _check_coverage(rig: Rig) -> str:
    """After a step to the side, a thing that depth lacks shifts by more than depth predicts."""
    misses = []
    for path in rig.plan.paths:
        view = _open_view(rig, path, from_end=True).view.turned(yaw=180)
        rig.arrive(view)
        with rig.paused():
            source, target = rig.follow([view.moved(right=-0.4), view.moved(right=0.4)])
        misses.append(agreement(source, target, rig.plan.camera.intrinsics).colour_misses)
    worst = max(misses)
    if worst > _MOST_COLOUR_MISSES:
        raise _Failure(
            f"Depth is blind to things that the picture shows: on the path "
            f"{rig.plan.paths[misses.index(worst)].name}, {worst:.1%} of pixels do not move "
            "as their depth says.",
            "Set bIgnoreTransparentObjects to true in the plugin's DepthCamSensor.cpp, and "
            "rebuild it (docs/capture.md).",
        )
    return f"at most {worst:.1%} of pixels do not move as their depth says, on any path"


_DEPTH_CHECKS: dict[str, Callable[[Rig], str]] = {
    "units": _check_units,
    "planar": _check_planar,
    "reprojection": _check_reprojection,
    "coverage": _check_coverage,
}


def _open_view(rig: Rig, path: Route, *, from_end: bool = False) -> Shot:
    """The first of a few shots along a path that is not inside a wall."""
    rows = sorted({round(row) for row in np.linspace(0, path.steps - 1, _PLACES_TRIED)})
    for view in views_ahead(path, rows[::-1] if from_end else rows):
        shot = rig.take(view)
        if is_usable(shot, rig.plan.clearance):
            return shot
    on_the_path = f"Check that the waypoints of {path.name} are in metres, on the level's ground."
    if is_blank(shot):
        problem, fix = "The picture is blank", "See that the level has a light."
    elif np.isinf(shot.depth).all():
        problem, fix = "Depth is all sky", "See what docs/capture.md says of the plugin's depth."
    elif shot.depth.min() == shot.depth.max():
        problem, fix = "Depth is constant", _UPDATE
    else:
        problem, fix = "Depth is tiny", f"If they are, it is not in centimetres. {_UPDATE}"
    raise DepthcueError(f"{problem} all along the path {path.name}.", f"{on_the_path} {fix}")
