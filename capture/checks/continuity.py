"""Whether the built-in city still is the one in which a recording was begun.

A seed's streets differ between releases, though the level keeps its name. Nothing in the city
moves, so a stored frame that is taken again must have the same depth.
"""

import numpy as np

from ...core.errors import DepthcueError
from ..rig import Rig
from ..storing import Progress, stored_depth

_BUILT_IN = "BuiltInCity_"
_PASSES_COMPARED = 4
_MOST_CHANGED = 0.01  # the share of pixels, which another processor's rounding stays below


def refuse_another_city(rig: Rig, progress: Progress, location: str) -> None:
    if not rig.engine.level.startswith(_BUILT_IN):
        return  # a game's traffic moves
    stored = [(each, s.table) for each, s in progress.begun.items() if s.table.kept().any()]
    for each, table in stored[:_PASSES_COMPARED]:
        row = int(table.kept().argmax())
        (view,) = each.views(progress.plan.camera, range(row, row + 1))
        with rig.using(each.camera(progress.plan.camera)):
            depth = stored_depth(rig.take(view).depth)
        if (~np.isclose(depth, table.read("depth", row), rtol=0.02)).mean() > _MOST_CHANGED:
            raise DepthcueError(
                f"{location} was begun in another version of the built-in city: "
                f"frame {row} of {progress.name(each)} shows streets that this one does not have.",
                "Record into a new data set, or finish this one with the release of depthcue "
                "that began it. Its finished passes can still be read.",
            )
