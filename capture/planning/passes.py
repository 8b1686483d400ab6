"""Expanding a plan into passes. Each pass becomes one sequence of the data set."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np

from ...core.files import fingerprint
from ..shots import Viewpoint
from . import polylines
from .commands import fill_ranges
from .plan import Camera, Condition, Plan, Route, Varying, value_in_range


@dataclass(frozen=True)
class Pass:
    """One walk along a path, at one yaw, in one condition."""

    path: Route
    yaw: float
    condition: Condition
    seed: int = 0  # for the values that it draws from ranges

    @property
    def name(self) -> str:
        return f"{self.path.name}.yaw{self.yaw:03g}.{self.condition.name}"

    def camera(self, planned: Camera) -> Camera:
        """The plan's camera, with this pass's field of view."""
        return planned.model_copy(update={"fov": self._draw(planned.fov, "fov")})

    def views(self, camera: Camera, rows: range) -> list[Viewpoint]:
        """Return the viewpoints of these frames of the pass."""
        height = self.path.height
        return [
            view.moved(up=self._draw(height, "height", row) - value_in_range(height)).turned(
                pitch=self._draw(camera.pitch, "pitch", row),
                yaw=self.yaw,
                roll=self._draw(camera.roll, "roll", row),
            )
            for row, view in zip(rows, views_ahead(self.path, rows), strict=True)
        ]

    def commands(self) -> list[str]:
        """The condition's commands, with a number drawn from each range in them."""
        return fill_ranges(self.condition.commands, lambda span, n: self._draw(span, "commands", n))

    def _draw(self, value: Varying, *what: str | int) -> float:
        """Draw from a range by a hash, so the value depends on neither the engine nor the order."""
        if not isinstance(value, tuple):
            return value
        digits = fingerprint([self.seed, self.name, *what])
        return value_in_range(value, int(digits, 16) / 16 ** len(digits))


def views_ahead(path: Route, rows: range | list[int]) -> list[Viewpoint]:
    """Return horizontal views along a path at these frame numbers, at its middle height."""
    positions, headings = polylines.walk(path.line, np.array(rows) * path.spacing)
    return [
        Viewpoint((x, y, z + value_in_range(path.height)), yaw=heading)
        for (x, y, z), heading in zip(positions.tolist(), headings.tolist(), strict=True)
    ]


def list_passes(plan: Plan) -> list[Pass]:
    """List all passes in recording order: by condition, with the permanent ones last."""
    if plan.every_condition:
        passes = [
            Pass(path, yaw, condition, plan.seed)
            for condition in plan.conditions
            for path in plan.paths
            for yaw in path.yaws or plan.yaws
        ]
    else:
        passes = _assign_conditions(plan)
    return sorted(passes, key=lambda p: (p.condition.permanent, plan.conditions.index(p.condition)))


def _assign_conditions(plan: Plan) -> list[Pass]:
    """Assign conditions in rotation, so that each split and each path gets an even share."""
    cycles = {path.split: cycle(plan.conditions) for path in plan.paths}
    passes = []
    for path in plan.paths:
        # Shuffled by a hash, which unlike `random` is the same in every version of Python.
        order = {yaw: fingerprint([plan.seed, path.name, yaw]) for yaw in path.yaws or plan.yaws}
        for yaw in sorted(order, key=order.__getitem__):
            passes.append(Pass(path, yaw, next(cycles[path.split]), plan.seed))
    return passes


def conditions_of(passes: list[Pass]) -> list[Condition]:
    return list(dict.fromkeys(each.condition for each in passes))
