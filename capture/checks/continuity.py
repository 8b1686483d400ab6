"""Checking that the built-in city has not changed since a recording was started.

A seed's streets may differ between releases, while the level keeps its name. Nothing in the city
moves, so a stored frame that is captured again must have the same depth.
"""

import numpy as np

from ...core.errors import DepthcueError
from ..rig import Rig
from ..storage import CaptureState, stored_depth

_BUILT_IN = "BuiltInCity_"
_PASSES_COMPARED = 4
_MAX_CHANGED = 0.01  # the fraction of pixels; another CPU's rounding changes fewer


def refuse_another_city(rig: Rig, state: CaptureState, location: str) -> None:
    """Retake a few stored frames, and raise an error if their depth has changed."""
    if not rig.engine.level.startswith(_BUILT_IN):
        return  # in a real game, traffic changes the depth
    stored = [(each, s.table) for each, s in state.begun.items() if s.table.kept().any()]
    for each, table in stored[:_PASSES_COMPARED]:
        row = int(table.kept().argmax())
        (view,) = each.views(state.plan.camera, range(row, row + 1))
        with rig.using_camera(each.camera(state.plan.camera)):
            depth = stored_depth(rig.take(view).depth)
        if (~np.isclose(depth, table.read("depth", row), rtol=0.02)).mean() > _MAX_CHANGED:
            raise DepthcueError(
                f"{location} was started in another version of the built-in city: frame {row} of "
                f"{state.name(each)} shows streets that this version does not have.",
                "Record into a new data set, or finish this one with the release of depthcue "
                "that started it. Its finished passes can still be read.",
            )
