"""Checks that an engine gives true pictures and depth, made before anything is stored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import DepthcueError
from ..conditions import ConditionSwitch
from ..planning.passes import views_ahead
from ..planning.plan import Camera, Condition, Route, within
from ..rig import Rig, Shot
from .agreement import reprojecting_share, unseen_share
from .screening import check_picture_moved, is_blank, is_usable

_LEAST_AGREEMENT = 0.7
_MOST_UNSEEN = 0.03
_STEREO_CAMERA = Camera(width=320, height=180, fov=90)  # the limit above holds for this one
_UPDATE = "Update the UnrealCV plugin to its 5.2 branch."


@dataclass(frozen=True)
class Finding:
    engine: str
    check: str
    outcome: str  # "passed", "waived" or "postponed"
    detail: str


def preflight(rig: Rig, weather: ConditionSwitch, conditions: Sequence[Condition]) -> list[Finding]:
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
    first = _first_open_shot(rig)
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
    high = _first_open_shot(rig).view.turned(pitch=-90)
    step = min(1.0, max(within(path.height) / 2, 0.1))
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
    view = _first_open_shot(rig).view
    with rig.paused():
        shots = list(rig.follow([view, view.turned(yaw=within(camera.fov) / 3)]))
    flattened = [replace(shot, depth=(shot.depth / ray_lengths).astype("f4")) for shot in shots]
    planar, radial = (reprojecting_share(first, second, k) for first, second in (shots, flattened))
    if radial > max(planar, _LEAST_AGREEMENT):
        raise _Failure(
            "Depth is radial: it is the distance from the camera, not along its axis.",
            f"Plugins of version 0.3 do this. {_UPDATE}",
        )
    return f"{planar:.0%} of pixels agree after a turn, and {radial:.0%} if depth were radial"


def _check_reprojection(rig: Rig) -> str:
    first = _first_open_shot(rig).view
    turn = within(rig.plan.camera.fov) / 9
    second = first.moved(ahead=0.5, right=0.2, up=0.1).turned(pitch=-turn, yaw=turn, roll=15)
    with rig.paused():
        source, target = rig.follow([first, second])
    share = reprojecting_share(source, target, rig.plan.camera.intrinsics)
    if share < _LEAST_AGREEMENT:
        raise _Failure(
            f"Two views do not reproject onto each other: {share:.0%} of their pixels agree.",
            f"The camera's field of view or axes are not what it reports. {_UPDATE}",
        )
    return f"{share:.0%} of pixels agree after a step with pitch, yaw and roll"


def _check_coverage(rig: Rig) -> str:
    """Stereo finds what the picture shows, and depth must not lie behind it."""
    shares = {}
    with rig.using(_STEREO_CAMERA):
        for path in rig.plan.paths:
            found = []
            for centre in _open_shots(rig, path):
                with rig.paused():
                    left, right = rig.follow([centre.view.moved(right=s) for s in (-0.4, 0.4)])
                found.append(unseen_share(left, right, _STEREO_CAMERA.intrinsics))
            shares[path.name] = float(np.mean(found))
    name = max(shares, key=shares.__getitem__)
    if shares[name] > _MOST_UNSEEN:
        raise _Failure(
            f"Depth is blind to things that the picture shows: on the path {name}, "
            f"stereo finds {shares[name]:.0%} of pixels nearer than their depth.",
            "Set bIgnoreTransparentObjects to true in the plugin's DepthCamSensor.cpp, and "
            "rebuild it (docs/capture.md).",
        )
    return f"on no path does stereo find over {shares[name]:.1%} of pixels nearer than their depth"


_DEPTH_CHECKS: dict[str, Callable[[Rig], str]] = {
    "units": _check_units,
    "planar": _check_planar,
    "reprojection": _check_reprojection,
    "coverage": _check_coverage,
}


def _first_open_shot(rig: Rig) -> Shot:
    return next(_open_shots(rig, rig.plan.paths[0]))


def _open_shots(rig: Rig, path: Route) -> Iterator[Shot]:
    """Shots from a path's start, middle and end, but for those inside a wall."""
    found = False
    for view in views_ahead(path, sorted({0, path.steps // 2, path.steps - 1})):
        shot = rig.take(view)
        if is_usable(shot, rig.plan.clearance):
            found = True
            yield shot
    if not found:
        raise _why_unusable(shot, path)


def _why_unusable(shot: Shot, path: Route) -> DepthcueError:
    on_the_path = f"Check that the waypoints of {path.name} are in metres, on the level's ground."
    if is_blank(shot):
        problem, fix = "The picture is blank", "See that the level has a light."
    elif np.isinf(shot.depth).all():
        problem, fix = "Depth is all sky", "See what docs/capture.md says of the plugin's depth."
    elif shot.depth.min() == shot.depth.max():
        problem, fix = "Depth is constant", _UPDATE
    else:
        problem, fix = "Depth is tiny", f"If they are, it is not in centimetres. {_UPDATE}"
    return DepthcueError(
        f"{problem} at the start, middle and end of the path {path.name}.", f"{on_the_path} {fix}"
    )
