"""Checks that an engine gives true pictures and depth, made before anything is stored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import DepthcueError
from ..conditions import ConditionSwitch, Look
from ..planning.passes import views_ahead
from ..planning.plan import Camera, Condition, Route, within
from ..rig import Rig
from ..shots import Shot
from ..unrealcv import PATCH, UPDATE
from .agreement import missing_depth_share, reprojecting_share, stereo_partner
from .screening import check_picture_moved, clipped_share, is_blank, is_usable

_LEAST_AGREEMENT = 0.7
_MOST_UNSEEN = 0.01
_STEREO_CAMERA = Camera(width=320, height=180, fov=90)  # the limit above holds for this one
_LEAST_LABELLED = 0.1
_SKY_DOME = 200.0  # metres below a path from which on a surface cannot be its ground


@dataclass(frozen=True)
class Finding:
    engine: str
    check: str
    outcome: str  # "passed", "waived" or "postponed"
    detail: str


def preflight(
    rig: Rig, switch: ConditionSwitch, conditions: Sequence[Condition]
) -> Iterator[Finding]:
    """Run every check, and raise at the first that fails. Permanent conditions are not set."""
    engine = rig.engine

    def passed(check: str, detail: str) -> Finding:
        return Finding(engine.name, check, "passed", detail)

    def tried(condition: Condition) -> Finding:
        look = switch.set(condition)
        switch.check_ranges(condition)
        return passed(condition.name, _describe(look))

    yield passed("engine", f"UnrealCV {engine.version}, level {engine.level}")
    switch.expose_as_found()
    # A level without pictures would fail the conditions' checks too, with the wrong remedy.
    yield passed("pictures", _check_pictures(rig))
    reversible = [condition for condition in conditions if not condition.permanent]
    # Depth is best checked in the first condition, which is usually day. The others wait, since
    # fog is measured against depth, and would take the blame for its faults.
    yield from map(tried, reversible[:1])
    checks = _DEPTH_CHECKS | ({"masks": _check_masks} if rig.plan.instances else {})
    for check, run in checks.items():
        try:
            yield passed(check, run(rig))
        except _Failure as failure:
            if check not in rig.plan.waive:
                waiver = f'If you know the check to be wrong, add "{check}" to `waive` in the plan.'
                raise DepthcueError(failure.problem, f"{failure.fix} {waiver}") from None
            yield Finding(engine.name, check, "waived", failure.problem)
    yield from map(tried, reversible[1:])
    if reversible:
        switch.set(reversible[0])  # the way back must work too
    later = "cannot be undone, so it is checked when its passes begin"
    yield from (Finding(engine.name, c.name, "postponed", later) for c in conditions if c.permanent)


def _describe(look: Look) -> str:
    parts = [f"its brightness is {look.brightness:.0f}"]
    if look.exposure is not None:
        parts.append(f"at an exposure bias of {look.exposure:+.1f} stops")
    if look.fog_density is not None:
        parts.append(f"with a fog density of {look.fog_density:.2g}")
    return ", ".join(parts)


class _Failure(DepthcueError):
    """Of a check that rests on a threshold, and that a plan may therefore waive."""


def _check_pictures(rig: Rig) -> str:
    first = _first_open_shot(rig)
    second = rig.take(first.view.moved(ahead=0.5).turned(yaw=30))
    check_picture_moved(first, second)
    if np.array_equal(first.depth, second.depth):
        raise DepthcueError("The camera is stuck: it moves, but its depth stays the same.", UPDATE)
    lags = rig.allow_for_lag(first.view, first.view.moved(ahead=5))
    with rig.engine.paused():
        once, again = rig.follow([first.view] * 2)
        if (
            not rig.engine.is_paused()
            or np.isclose(once.depth, again.depth, rtol=0.01).mean() < 0.99
        ):
            raise DepthcueError(
                "The game does not pause, so a frame's picture and depth may not match.",
                "Use a game mode that can be paused (`bPauseable`).",
            )
    if lags:
        return "the first capture after a move is wrong, so one is thrown away before each frame"
    return "picture and depth follow the camera, and stand still in a pause"


def _check_units(rig: Rig) -> str:
    """Straight below, the ground comes nearer by as much as the camera sinks."""
    path = rig.plan.paths[0]
    high = _first_open_shot(rig).view.turned(pitch=-90)
    step = min(1.0, max(within(path.height) / 2, 0.1))
    with rig.engine.paused():
        shots = list(rig.follow([high, high.moved(up=-step)]))
    height, width = rig.plan.camera.size
    before, after = (float(shot.depth[height // 2, width // 2]) for shot in shots)
    if before > within(path.height) + _SKY_DOME:
        raise _Failure(
            "The plugin seems to need its patch: depth shows no ground below the camera.",
            f"{PATCH} If it has the patch, see that the path {path.name} starts on solid ground.",
        )
    found = f"a step of {step:.2f} m towards the ground changed depth by {before - after:.3f} m"
    if not abs(before - after - step) < 0.05 * step:
        raise _Failure(
            f"Depth is not in centimetres: {found}.",
            f"See that the path {path.name} starts on solid ground. If it does: {UPDATE}",
        )
    return found


def _check_planar(rig: Rig) -> str:
    """Turning on the spot changes a point's planar depth, but not its distance."""
    camera = rig.plan.camera
    rows, columns = np.indices(camera.size)
    k = camera.intrinsics
    ray_lengths = np.hypot(np.hypot((columns - k.cx) / k.fx, (rows - k.cy) / k.fy), 1)
    view = _first_open_shot(rig).view
    with rig.engine.paused():
        shots = list(rig.follow([view, view.turned(yaw=within(camera.fov) / 3)]))
    flattened = [replace(shot, depth=(shot.depth / ray_lengths).astype("f4")) for shot in shots]
    planar, radial = (reprojecting_share(first, second, k) for first, second in (shots, flattened))
    if radial > max(planar, _LEAST_AGREEMENT):
        raise _Failure(
            "Depth is radial: it is the distance from the camera, not along its axis.",
            f"Plugins of version 0.3 do this. {UPDATE}",
        )
    return f"{planar:.0%} of pixels agree after a turn, and {radial:.0%} if depth were radial"


def _check_reprojection(rig: Rig) -> str:
    first = _first_open_shot(rig).view
    turn = within(rig.plan.camera.fov) / 9
    second = first.moved(ahead=0.5, right=0.2, up=0.1).turned(pitch=-turn, yaw=turn, roll=15)
    with rig.engine.paused():
        source, target = rig.follow([first, second])
    share = reprojecting_share(source, target, rig.plan.camera.intrinsics)
    if share < _LEAST_AGREEMENT:
        raise _Failure(
            f"Two views do not reproject onto each other: {share:.0%} of their pixels agree.",
            f"The camera's field of view or axes are not what it reports. {UPDATE}",
        )
    return f"{share:.0%} of pixels agree after a step with pitch, yaw and roll"


def _check_coverage(rig: Rig) -> str:
    """Stereo finds what the picture shows, and depth must not lie behind it."""
    shares, lens = {}, _STEREO_CAMERA.intrinsics
    with rig.using(_STEREO_CAMERA):
        for path in rig.plan.paths:
            found = []
            for centre in _open_shots(rig, path):
                with rig.engine.paused():
                    left, right = rig.follow([centre.view, stereo_partner(centre.view, lens)])
                found.append(missing_depth_share(left, right, lens))
            shares[path.name] = float(np.mean(found))
    name = max(shares, key=shares.__getitem__)
    if shares[name] > _MOST_UNSEEN:
        raise _Failure(
            "The plugin needs its patch. Depth is blind to things that the picture shows: on the "
            f"path {name}, stereo finds {shares[name]:.0%} of pixels nearer than their depth.",
            PATCH,
        )
    return f"on no path does stereo find over {shares[name]:.1%} of pixels nearer than their depth"


def _check_masks(rig: Rig) -> str:
    """A label counts only where depth puts the pixel inside the box of the actor that it names."""
    view = _first_open_shot(rig).view
    rig.register.refresh()
    shots = [rig.take(view.turned(yaw=yaw), masks=True) for yaw in (0, 180)]
    labels = np.array([mask for mask, _ in rig.register.label(shots, rig.plan.camera.intrinsics)])
    is_solid = np.isfinite([shot.depth for shot in shots])
    share = np.count_nonzero(labels) / np.count_nonzero(is_solid)
    found = f"{share:.0%} of what is not sky has a label that depth confirms"
    if share < _LEAST_LABELLED:
        raise _Failure(
            f"The masks are nearly empty: {found}.",
            "Masks show only actors with a mesh, and not landscape or instanced meshes. "
            "Set `instances = false` in the plan.",
        )
    return found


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
    if np.isinf(shot.depth).all() and not is_blank(shot):
        return DepthcueError(
            "The plugin seems to need its patch: depth is all sky at the start, middle and end "
            f"of the path {path.name}.",
            f"{PATCH} If it has the patch: {on_the_path}",
        )
    if clipped_share(shot) > 0.5:
        problem, fix = "The picture is overexposed", "Take `exposure_bias` out of the plan."
    elif is_blank(shot):
        problem, fix = "The picture is blank", "See that the level has a light."
    elif shot.depth.min() == shot.depth.max():
        problem, fix = "Depth is constant", UPDATE
    else:
        problem, fix = "Depth is tiny", f"If they are, it is not in centimetres. {UPDATE}"
    return DepthcueError(
        f"{problem} at the start, middle and end of the path {path.name}.", f"{on_the_path} {fix}"
    )
