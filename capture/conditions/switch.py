"""Setting a condition and checking the result, since the engine says `ok` even to failures."""

import time
from collections.abc import Sequence

import numpy as np

from ...core.arrays import Depth
from ...core.errors import DepthcueError
from ..planning import commands as plan_commands
from ..planning.passes import Pass, views_ahead
from ..planning.plan import Condition, value_in_range
from ..rig import Rig
from ..shots import Shot
from . import exposure, fog
from .appearance import NO_CHANGE, Appearance, Appearances, check_appearance

_DEPTH_CHANGE = 0.3  # the fraction of pixels whose depth traffic may change
_MARKER_PREFIX = "depthcue_left_in_"  # of the actor that records a permanent condition


class ConditionSwitch:
    """Sets conditions on one engine, and adds each new one to the shared `appearances`."""

    def __init__(self, rig: Rig, appearances: Appearances) -> None:
        self._rig, self._appearances = rig, appearances
        conditions = rig.plan.conditions
        self._all_commands = [text for each in conditions for text in _commands(each)]
        self._needs_metering = plan_commands.needs_metering(
            [*rig.plan.camera.commands, *self._all_commands]
        )
        self._current: Condition | None = None
        self._sent: list[str] = []
        self._depth: Depth | None = None
        (ahead,) = views_ahead(rig.plan.paths[0], [0])
        self._views = [ahead, ahead.turned(yaw=180)]

    def expose_current_light(self) -> None:
        """Find an exposure for the current light, for the checks that set no condition."""
        if self._needs_metering:
            self._rig.camera.set_exposure(
                exposure.find_exposure(self._shots_at_exposure, exposure.MID_GREY)
            )

    def set(self, condition: Condition) -> Appearance:
        """Set a condition, using the middle of any ranges, and check the image."""
        known = self._appearances.get(condition.name)
        self._send(condition, _commands(condition), known.fog_density if known else None)
        stops, density = (known.exposure, known.fog_density) if known else self._measure(condition)
        shots = self._shots() if stops is None else self._shots_at_exposure(stops)
        appearance = Appearance.from_shots(shots, stops, density)
        exposure.check_exposure(condition, shots)
        check_appearance(condition.name, appearance, self._appearances)
        self._check_depth(condition, shots[0].depth)
        if condition.permanent:
            self._rig.engine.leave_mark(_marker_name(condition))
        first = self._appearances.setdefault(condition.name, appearance)
        return (
            first if known or first is appearance else self.set(condition)
        )  # else another engine set it first

    def begin(self, each: Pass) -> Appearance:
        """Set a pass's condition, with the numbers that the pass draws from its ranges."""
        appearance = self.set(each.condition)
        self._send(each.condition, each.commands(), appearance.fog_density)
        return appearance

    def check_ranges(self, condition: Condition) -> None:
        """Check that the ranges in the current condition's commands change the image."""
        if not plan_commands.have_ranges(condition.commands):
            return
        appearance = self._appearances[condition.name]
        self._send(condition, _commands(condition, share=0.2), appearance.fog_density)
        if Appearance.from_shots(self._shots()).difference(appearance) < NO_CHANGE:
            raise DepthcueError(
                f"The ranges in the commands for {condition.name} change nothing in the image.",
                "Make the sun movable in the level, or write plain numbers in those commands.",
            )

    def _measure(self, condition: Condition) -> tuple[float | None, float | None]:
        """The exposure and the fog density that a condition needs."""
        density = self._find_fog(condition) if condition.visibility else None
        if not self._needs_metering:
            return None, density
        known = [
            self._appearances[c.name]
            for c in self._rig.plan.conditions
            if c.name in self._appearances
        ]
        # Check that the light has changed at all, before a new exposure can hide that.
        for stops in dict.fromkeys(
            appearance.exposure for appearance in known if appearance.exposure is not None
        ):
            check_appearance(
                condition.name,
                Appearance.from_shots(self._shots_at_exposure(stops), stops),
                self._appearances,
            )
        return exposure.exposure_for(
            condition, self._shots_at_exposure, next(iter(known), None)
        ), density

    def _find_fog(self, condition: Condition) -> float:
        commands, wanted = _commands(condition), condition.visibility
        written = plan_commands.fog_density(commands)
        assert wanted and written
        same_visibility = [
            each.name for each in self._rig.plan.conditions if each.visibility == wanted
        ]
        # Fog is hard to measure at night, so reuse the density of another condition if possible.
        found = (
            self._appearances[name].fog_density
            for name in same_visibility
            if name in self._appearances
        )
        if (density := next(filter(None, found), None)) is None:
            self.expose_current_light()
            density = fog.find_density(
                condition.name, wanted, written, self._shots_at_density(commands)
            )
        self._rig.camera.run(plan_commands.with_fog_density(_fog_of(commands), density))
        self._sent = plan_commands.with_fog_density(commands, density)
        return density

    def _send(self, condition: Condition, commands: list[str], density: float | None) -> None:
        commands = plan_commands.with_fog_density(commands, density)
        if self._current is None:
            self._prepare_undo()
        if condition != self._current:
            self._refuse_after_permanent(condition)
            self._sent = []
        unsent = [text for text in commands if text not in self._sent]
        self._current, self._sent = condition, commands
        if unsent:
            self._rig.camera.run(unsent)
            time.sleep(self._rig.plan.wait)

    def _refuse_after_permanent(self, condition: Condition) -> None:
        """A night left by an earlier run would pass for day, once an exposure was found for it."""
        if condition.permanent or not any(each.permanent for each in self._rig.plan.conditions):
            return
        for actor in self._rig.engine.actors():
            if actor.startswith(_MARKER_PREFIX):
                raise DepthcueError(
                    f"{condition.name} cannot be set: an earlier run left the level in "
                    f"{actor.removeprefix(_MARKER_PREFIX)}, which cannot be undone.",
                    "Restart the level, then run the same command again to resume.",
                )

    def _prepare_undo(self) -> None:
        """On exit, restore the actors and the fog, and set all else to the first condition."""
        rig, first = self._rig, self._rig.plan.conditions[0]
        rig.engine.restore_moved_actors(rig.camera.with_actors(self._all_commands))
        if commands := _fog_of(self._all_commands):
            as_found = self._shots()
            with rig.engine.paused():
                density = fog.original_density(as_found, self._shots_at_density(commands))
            restoring = plan_commands.with_fog_density(commands, density)
            rig.camera.run(restoring)
            rig.engine.on_exit(lambda: rig.camera.run(restoring))
        if not first.permanent:
            rig.engine.on_exit(lambda: rig.camera.run(_commands(first)))

    def _shots(self) -> list[Shot]:
        return [self._rig.take(view) for view in self._views]

    def _shots_at_exposure(self, stops: float) -> list[Shot]:
        self._rig.camera.set_exposure(stops)
        return self._shots()

    def _shots_at_density(self, commands: Sequence[str]) -> fog.ShotsAtDensity:
        def shots_at(density: float) -> list[Shot]:
            self._rig.camera.run(plan_commands.with_fog_density(_fog_of(commands), density))
            return self._shots()

        return shots_at

    def _check_depth(self, condition: Condition, depth: Depth) -> None:
        if self._depth is None:
            self._depth = depth
        if (~np.isclose(depth, self._depth, rtol=0.05)).mean() > _DEPTH_CHANGE:
            raise DepthcueError(
                f"In {condition.name}, depth differs from what the same view gave before.",
                "Use commands that change only light and fog. If yours already do, restart the "
                "engine.",
            )


def _commands(condition: Condition, share: float = 0.5) -> list[str]:
    return plan_commands.fill_ranges(
        condition.commands, lambda span, _: value_in_range(span, share)
    )


def _fog_of(commands: Sequence[str]) -> list[str]:
    """The last of the commands that set fog, if there is any."""
    return plan_commands.fog_commands(commands)[-1:]


def _marker_name(condition: Condition) -> str:
    return _MARKER_PREFIX + condition.name.replace("-", "_")
