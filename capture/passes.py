"""A plan, spelled out as passes. Each pass becomes one sequence of the data set."""

from dataclasses import dataclass
from itertools import cycle

import numpy as np

from ..core.files import fingerprint
from . import polylines
from .plan import Camera, Condition, Plan, Route
from .views import View


@dataclass(frozen=True)
class Pass:
    """One walk along a path, at one yaw, in one condition."""

    path: Route
    yaw: float
    condition: Condition

    @property
    def name(self) -> str:
        return f"{self.path.name}.yaw{self.yaw:03g}.{self.condition.name}"

    def views(self, camera: Camera, rows: range) -> list[View]:
        return [
            view.turned(pitch=camera.pitch, yaw=self.yaw, roll=camera.roll)
            for view in views_ahead(self.path, rows)
        ]


def views_ahead(path: Route, rows: range | list[int]) -> list[View]:
    """Level views along the path, at those of its steps."""
    positions, headings = polylines.walk(path.line, np.array(rows) * path.spacing)
    return [
        View((x, y, z + path.height), yaw=heading)
        for (x, y, z), heading in zip(positions.tolist(), headings.tolist(), strict=True)
    ]


def list_passes(plan: Plan) -> list[Pass]:
    """All passes in recording order: condition by condition, and the permanent ones last."""
    if plan.every_condition:
        passes = [
            Pass(path, yaw, condition)
            for condition in plan.conditions
            for path in plan.paths
            for yaw in path.yaws or plan.yaws
        ]
    else:
        passes = _deal_conditions(plan)
    return sorted(passes, key=lambda p: (p.condition.permanent, plan.conditions.index(p.condition)))


def _deal_conditions(plan: Plan) -> list[Pass]:
    """Deal conditions like cards, so that each split and each path gets an even share of them."""
    decks = {path.split: cycle(plan.conditions) for path in plan.paths}
    passes = []
    for path in plan.paths:
        # Shuffled by a hash, which unlike `random` is the same in every version of Python.
        order = {yaw: fingerprint([plan.seed, path.name, yaw]) for yaw in path.yaws or plan.yaws}
        for yaw in sorted(order, key=order.__getitem__):
            passes.append(Pass(path, yaw, next(decks[path.split])))
    return passes
