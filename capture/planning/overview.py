"""Estimating a plan's time and disk space, and drawing a map of its paths."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from ...core.arrays import Array, Rgb
from . import polylines
from .passes import list_passes
from .plan import Plan

# docs/capture.md says where these figures come from.
_BYTES_PER_PIXEL = 3.0
_CITY_PIXELS_PER_SECOND = 5e6
_UNREAL_PIXELS_PER_SECOND = 25 * 640 * 480

_MAP, _MARGIN = 900, 110
_COLOURS = {"train": (0, 114, 178), "val": (0, 158, 115), "test": (213, 94, 0)}
_TEXT_COLOUR = (60, 60, 60)


@dataclass(frozen=True)
class PathCost:
    name: str
    split: str
    metres: int
    frames: int
    conditions: dict[str, int]  # the number of passes in each


@dataclass(frozen=True)
class PlanCost:
    paths: list[PathCost]
    frames: int
    gigabytes: float
    city_minutes: float
    unreal_minutes: float


def estimate(plan: Plan) -> PlanCost:
    """Estimate a plan's frames, disk space and recording time, without any engine."""
    passes, paths = list_passes(plan), []
    for path in plan.paths:
        conditions = Counter(each.condition.name for each in passes if each.path is path)
        metres, frames = round(polylines.length(path.line)), conditions.total() * path.steps
        paths.append(PathCost(path.name, path.split, metres, frames, dict(conditions)))
    pixels = plan.frame_count * plan.camera.width * plan.camera.height
    settle = plan.camera.settle
    captures = settle + 1 + (1 + plan.instances) * (2 if settle else 1)
    # per pass, a jump to where conditions are checked and back
    waiting = 2 * plan.wait * len(passes)
    return PlanCost(
        paths,
        plan.frame_count,
        gigabytes=pixels * _BYTES_PER_PIXEL / 1e9,
        city_minutes=(pixels / _CITY_PIXELS_PER_SECOND + waiting) / 60,
        unreal_minutes=(pixels * captures / _UNREAL_PIXELS_PER_SECOND + waiting) / 60,
    )


def draw_map(plan: Plan) -> Rgb:
    """Draw the paths from above, with X to the right and Y down. A dot marks each start."""
    image = np.full((_MAP, _MAP, 3), 255, np.uint8)
    points = np.concatenate([path.line[:, :2] for path in plan.paths])
    centre, span = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0).max() or 1
    scale = (_MAP - 2 * _MARGIN) / span
    for path in plan.paths:
        line = np.rint((path.line[:, :2] - centre) * scale + _MAP / 2).astype(np.int32)
        colour = _COLOURS[path.split]
        cv2.polylines(image, [line], False, colour, 3, cv2.LINE_AA)
        cv2.circle(image, line[0].tolist(), 6, colour, cv2.FILLED, cv2.LINE_AA)
        _draw_text(image, path.name, int(line[0, 0]) + 9, int(line[0, 1]) - 9, colour)
    for number, (split, colour) in enumerate(_COLOURS.items()):
        _draw_text(image, split, 20 + 60 * number, 30, colour)
    bar = 10 ** np.floor(np.log10(span / 2))
    cv2.line(image, (20, _MAP - 20), (20 + round(bar * scale), _MAP - 20), _TEXT_COLOUR, 2)
    _draw_text(image, f"{bar:g} m; X to the right, Y down", 20, _MAP - 30, _TEXT_COLOUR)
    return image


def _draw_text(image: Array, text: str, x: int, y: int, colour: tuple[int, int, int]) -> None:
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
