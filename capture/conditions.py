"""Setting a condition, and seeing that it took: the engine says `ok` to commands that do nothing.

A condition's look is a pair of thumbnails from the start of the first path. Looks are stored with
the sequences, so every pass is held to the same ones, after a resume and on any engine.
"""

import re
import time

import cv2
import numpy as np

from ..core.arrays import Array, Depth
from ..core.errors import DepthcueError
from ..core.images import resize
from .planning.passes import views_ahead
from .planning.plan import Condition
from .rig import Rig

Looks = dict[str, Array]  # by condition; flat uint8

_THUMBNAIL = (5, 8)
_SAME = 0.75  # mean difference of two looks, in grey levels, below which nothing has changed
_DRIFT = 12.0  # and above which traffic and clouds no longer explain it
_DEPTH_CHANGE = 0.3  # the share of pixels whose depth traffic may change
_MOVES_AN_ACTOR = re.compile(r"vset (/object/\S+/(?:location|rotation)) ")


class ConditionSwitch:
    """The conditions of one engine."""

    def __init__(self, rig: Rig, looks: Looks) -> None:
        self._rig = rig
        self._looks = looks
        self._current: Condition | None = None
        self._depth: Depth | None = None
        (ahead,) = views_ahead(rig.plan.paths[0], [0])
        self._views = [ahead, ahead.turned(yaw=180)]

    def set(self, condition: Condition) -> Array:
        """Bring a condition about if need be, and check the picture. Returns its look."""
        if condition != self._current:
            self._switch(condition)
        shots = [self._rig.take(view) for view in self._views]
        thumbnails = np.concatenate([resize(shot.rgb, _THUMBNAIL) for shot in shots])
        grey = cv2.cvtColor(thumbnails, cv2.COLOR_RGB2GRAY)
        self._check_brightness(condition, float(grey.mean()))
        self._check_look(condition, thumbnails.ravel())
        self._check_depth(condition, shots[0].depth)
        return self._looks.setdefault(condition.name, thumbnails.ravel())

    def _switch(self, condition: Condition) -> None:
        if self._current is None:
            self._prepare_undo()
        self._rig.connection.ask_all(self._rig.resolve(condition.commands))
        self._current = condition
        if condition.commands:
            time.sleep(self._rig.plan.wait)

    def _prepare_undo(self) -> None:
        """Where an actor stood can be read. All else goes back to the first condition."""
        conditions = self._rig.plan.conditions
        commands = self._rig.resolve([text for each in conditions for text in each.commands])
        for moved in {match[1] for text in commands if (match := _MOVES_AN_ACTOR.match(text))}:
            self._rig.restore_on_exit(moved)
        if not conditions[0].permanent:
            self._rig.on_exit(self._rig.resolve(conditions[0].commands))

    def _check_brightness(self, condition: Condition, brightness: float) -> None:
        lowest, highest = condition.brightness
        if not lowest <= brightness <= highest:
            raise DepthcueError(
                f"The picture does not look like {condition.name}: its brightness is "
                f"{brightness:.0f}, and the plan expects {lowest:g} to {highest:g}.",
                "Restart the level if an earlier run left it in another condition. Otherwise "
                "mend this condition's commands, pin the exposure, or widen its `brightness`.",
            )

    def _check_look(self, condition: Condition, look: Array) -> None:
        differences = {
            name: float(np.abs(look.astype(int) - known).mean())
            for name, known in list(self._looks.items())  # other engines add to them
        }
        own = differences.pop(condition.name, None)
        for name, difference in differences.items():
            if difference < (_SAME if own is None else own / 2):
                raise DepthcueError(
                    f"The commands for {condition.name} changed nothing: "
                    f"the picture looks like {name}.",
                    "Try them in the editor's console, and mend them in the plan. If that "
                    "condition cannot be undone, restart the level and mark it `permanent`.",
                )
        if own is not None and own > _DRIFT:
            raise DepthcueError(
                f"{condition.name} no longer looks as it did earlier in this recording.",
                "Restart the level with the same graphics settings, stop any day and night "
                "cycle in it, and repeat the command. If the level itself has changed, as the "
                "built-in city may between releases, record into a new data set.",
            )

    def _check_depth(self, condition: Condition, depth: Depth) -> None:
        if self._depth is None:
            self._depth = depth
        if (~np.isclose(depth, self._depth, rtol=0.05)).mean() > _DEPTH_CHANGE:
            raise DepthcueError(
                f"In {condition.name}, depth differs from what the same view gave before.",
                "Use commands that change light and fog only. If they do, restart the engine.",
            )
