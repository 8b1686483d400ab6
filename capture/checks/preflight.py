"""The checks of an engine's images and depth that run before anything is stored."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...core.errors import DepthcueError
from ...core.geometry import ray_lengths
from ..conditions import Appearance, ConditionSwitch
from ..planning.passes import views_ahead
from ..planning.plan import Camera, Condition, Route, value_in_range
from ..rig import Rig
from ..shots import Shot
from ..unrealcv import PATCH_ADVICE, UPDATE_ADVICE
from .agreement import missing_depth_share, reprojecting_share, stereo_partner
from .screening import check_image_changed, clipped_share, is_blank, is_usable

_MIN_AGREEMENT = 0.7
_MAX_MISSING_DEPTH = 0.01
_STEREO_CAMERA = Camera(width=320, height=180, fov=90)  # the limit above was chosen for this camera
_MIN_LABELLED = 0.1
_SKY_DOME = 200.0  # metres; a surface this far below a path cannot be its ground


@dataclass(frozen=True)
class Finding:
    """The outcome of one check on one engine."""

    engine: str
    check: str
    outcome: str  # "passed", "waived" or "postponed"
    detail: str


def preflight(
    rig: Rig, switch: ConditionSwitch, conditions: Sequence[Condition]
) -> Iterator[Finding]:
    """Run every check and yield its finding, or raise at the first that fails.

    Permanent conditions are not tried, because they could not be undone.
    """
    engine = rig.engine

    def passed(check: str, detail: str) -> Finding:
        return Finding(engine.name, check, "passed", detail)

    def tried(condition: Condition) -> Finding:
        appearance = switch.set(condition)
        switch.check_ranges(condition)
        return passed(condition.name, _describe(appearance))

    yield passed("engine", f"UnrealCV {engine.version}, level {engine.level}")
    switch.expose_current_light()
    # This comes first, because without images the conditions' checks would give wrong advice.
    yield passed("pictures", _check_images(rig))
    reversible = [condition for condition in conditions if not condition.permanent]
    # Depth is checked in the first condition, which is usually day. The others come later, because
    # fog is measured against depth and would be blamed for its faults.
    yield from map(tried, reversible[:1])
    checks = _DEPTH_CHECKS | ({"masks": _check_masks} if rig.plan.instances else {})
    for check, run in checks.items():
        try:
            yield passed(check, run(rig))
        except _WaivableError as failure:
            if check not in rig.plan.waive:
                waiver = (
                    f'If you are sure that this check is wrong, add "{check}" to `waive` in the '
                    "plan."
                )
                raise DepthcueError(failure.problem, f"{failure.fix} {waiver}") from None
            yield Finding(engine.name, check, "waived", failure.problem)
    yield from map(tried, reversible[1:])
    if reversible:
        switch.set(reversible[0])  # switching back must work too
    later = "cannot be undone, so it is checked when its passes begin"
    yield from (Finding(engine.name, c.name, "postponed", later) for c in conditions if c.permanent)


def _describe(appearance: Appearance) -> str:
    parts = [f"its brightness is {appearance.brightness:.0f}"]
    if appearance.exposure is not None:
        parts.append(f"at an exposure bias of {appearance.exposure:+.1f} stops")
    if appearance.fog_density is not None:
        parts.append(f"with a fog density of {appearance.fog_density:.2g}")
    return ", ".join(parts)


class _WaivableError(DepthcueError):
    """The failure of a check that depends on a threshold, and that a plan may therefore waive."""


def _check_images(rig: Rig) -> str:
    first = _first_usable_shot(rig)
    second = rig.take(first.view.moved(ahead=0.5).turned(yaw=30))
    check_image_changed(first, second)
    if np.array_equal(first.depth, second.depth):
        raise DepthcueError(
            "The camera is stuck: it moves, but its depth stays the same.", UPDATE_ADVICE
        )
    lags = rig.detect_lag(first.view, first.view.moved(ahead=5))
    with rig.engine.paused():
        one, other = rig.take_series([first.view] * 2)
        if (
            not rig.engine.is_paused()
            or np.isclose(one.depth, other.depth, rtol=0.01).mean() < 0.99
        ):
            raise DepthcueError(
                "The game does not pause, so a frame's image and depth may not match.",
                "Use a game mode that can be paused (`bPauseable`).",
            )
    if lags:
        return "the first capture after a move is wrong, so one is discarded before each frame"
    return "image and depth follow the camera, and do not change while the game is paused"


def _check_units(rig: Rig) -> str:
    """When the camera looks down and descends, depth must shrink by the same distance."""
    path = rig.plan.paths[0]
    high = _first_usable_shot(rig).view.turned(pitch=-90)
    step = min(1.0, max(value_in_range(path.height) / 2, 0.1))
    with rig.engine.paused():
        shots = list(rig.take_series([high, high.moved(up=-step)]))
    height, width = rig.plan.camera.size
    before, after = (float(shot.depth[height // 2, width // 2]) for shot in shots)
    if before > value_in_range(path.height) + _SKY_DOME:
        raise _WaivableError(
            "The plugin seems to need a patch: depth shows no ground below the camera.",
            f"{PATCH_ADVICE} If it is already patched, check that the path {path.name} starts on "
            "solid ground.",
        )
    found = f"a step of {step:.2f} m towards the ground changed depth by {before - after:.3f} m"
    if not abs(before - after - step) < 0.05 * step:
        raise _WaivableError(
            f"Depth is not in centimetres: {found}.",
            f"Check that the path {path.name} starts on solid ground. If it does, the plugin is "
            f"at fault. {UPDATE_ADVICE}",
        )
    return found


def _check_planar(rig: Rig) -> str:
    """Turning on the spot changes a point's planar depth, but not its distance."""
    camera = rig.plan.camera
    k = camera.intrinsics
    lengths = ray_lengths(camera.size, k)
    view = _first_usable_shot(rig).view
    with rig.engine.paused():
        shots = list(rig.take_series([view, view.turned(yaw=value_in_range(camera.fov) / 3)]))
    flattened = [replace(shot, depth=(shot.depth / lengths).astype("f4")) for shot in shots]
    planar, radial = (reprojecting_share(first, second, k) for first, second in (shots, flattened))
    if radial > max(planar, _MIN_AGREEMENT):
        raise _WaivableError(
            "Depth is radial: it is the distance from the camera, not along its axis.",
            f"Plugins of version 0.3 do this. {UPDATE_ADVICE}",
        )
    return f"{planar:.0%} of pixels agree after a turn, and {radial:.0%} if depth were radial"


def _check_reprojection(rig: Rig) -> str:
    first = _first_usable_shot(rig).view
    turn = value_in_range(rig.plan.camera.fov) / 9
    second = first.moved(ahead=0.5, right=0.2, up=0.1).turned(pitch=-turn, yaw=turn, roll=15)
    with rig.engine.paused():
        source, target = rig.take_series([first, second])
    share = reprojecting_share(source, target, rig.plan.camera.intrinsics)
    if share < _MIN_AGREEMENT:
        raise _WaivableError(
            f"Two views do not reproject onto each other: {share:.0%} of their pixels agree.",
            f"The camera's field of view or axes are not what it reports. {UPDATE_ADVICE}",
        )
    return f"{share:.0%} of pixels agree after a step with pitch, yaw and roll"


def _check_coverage(rig: Rig) -> str:
    """Depth must not lie behind the surfaces that stereo matching finds in the images."""
    shares, intrinsics = {}, _STEREO_CAMERA.intrinsics
    with rig.using_camera(_STEREO_CAMERA):
        for path in rig.plan.paths:
            found = []
            for centre in _usable_shots(rig, path):
                with rig.engine.paused():
                    left, right = rig.take_series(
                        [centre.view, stereo_partner(centre.view, intrinsics)]
                    )
                found.append(missing_depth_share(left, right, intrinsics))
            shares[path.name] = float(np.mean(found))
    name = max(shares, key=shares.__getitem__)
    if shares[name] > _MAX_MISSING_DEPTH:
        raise _WaivableError(
            "The plugin needs a patch. Depth is missing objects that the image shows: on the "
            f"path {name}, stereo matching finds {shares[name]:.0%} of pixels to be nearer than "
            "their depth.",
            PATCH_ADVICE,
        )
    return f"stereo finds at most {shares[name]:.1%} of a path's pixels nearer than their depth"


def _check_masks(rig: Rig) -> str:
    """Enough pixels must have a label whose actor's bounding box contains their 3D point."""
    view = _first_usable_shot(rig).view
    rig.registry.refresh()
    shots = [rig.take(view.turned(yaw=yaw), masks=True) for yaw in (0, 180)]
    labels = np.array([mask for mask, _ in rig.registry.label(shots, rig.plan.camera.intrinsics)])
    is_solid = np.isfinite([shot.depth for shot in shots])
    share = np.count_nonzero(labels) / np.count_nonzero(is_solid)
    found = f"{share:.0%} of the pixels other than sky have a label that depth confirms"
    if share < _MIN_LABELLED:
        raise _WaivableError(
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


def _first_usable_shot(rig: Rig) -> Shot:
    return next(_usable_shots(rig, rig.plan.paths[0]))


def _usable_shots(rig: Rig, path: Route) -> Iterator[Shot]:
    """Yield shots from a path's start, middle and end, skipping those inside a wall."""
    found = False
    for view in views_ahead(path, sorted({0, path.steps // 2, path.steps - 1})):
        shot = rig.take(view)
        if is_usable(shot, rig.plan.clearance):
            found = True
            yield shot
    if not found:
        raise _why_unusable(shot, path)


def _why_unusable(shot: Shot, path: Route) -> DepthcueError:
    on_the_path = (
        f"Check that the waypoints of {path.name} are in metres and lie on the level's ground."
    )
    if np.isinf(shot.depth).all() and not is_blank(shot):
        return DepthcueError(
            "The plugin seems to need a patch: depth is all sky at the start, middle and end of "
            f"the path {path.name}.",
            f"{PATCH_ADVICE} If it is already patched, the path may be at fault. {on_the_path}",
        )
    if clipped_share(shot) > 0.5:
        problem, fix = "The image is overexposed", "Remove `exposure_bias` from the plan."
    elif is_blank(shot):
        problem, fix = "The image is blank", "Check that the level has a light."
    elif shot.depth.min() == shot.depth.max():
        problem, fix = "Depth is constant", UPDATE_ADVICE
    else:
        problem, fix = (
            "Depth is very small",
            f"If they do, the engine's depth is not in centimetres. {UPDATE_ADVICE}",
        )
    return DepthcueError(
        f"{problem} at the start, middle and end of the path {path.name}.", f"{on_the_path} {fix}"
    )
