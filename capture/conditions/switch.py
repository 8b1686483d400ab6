"""Setting a condition, and seeing that it took: the engine says `ok` to commands that fail."""

import time
from collections.abc import Sequence

import numpy as np

from ...core.arrays import Depth
from ...core.errors import DepthcueError
from ..planning import commands as plan_commands
from ..planning.passes import Pass, views_ahead
from ..planning.plan import Condition, within
from ..rig import Rig
from ..shots import Shot
from . import exposure, fog
from .looks import SAME, Look, Looks, check_look

_DEPTH_CHANGE = 0.3  # the share of pixels whose depth traffic may change
_MARK = "depthcue_left_in_"  # begins the name of the actor that tells of a permanent condition


class ConditionSwitch:
    """The conditions of one engine. It adds to `looks` those that it sees for the first time."""

    def __init__(self, rig: Rig, looks: Looks) -> None:
        self._rig, self._looks = rig, looks
        conditions = rig.plan.conditions
        self._all_commands = [text for each in conditions for text in _commands(each)]
        self._meters = plan_commands.leave_exposure_to_us(
            [*rig.plan.camera.commands, *self._all_commands]
        )
        self._current: Condition | None = None
        self._sent: list[str] = []
        self._depth: Depth | None = None
        (ahead,) = views_ahead(rig.plan.paths[0], [0])
        self._views = [ahead, ahead.turned(yaw=180)]

    def expose_as_found(self) -> None:
        """Give a usable picture of the light as it is, for checks that set no condition."""
        if self._meters:
            self._rig.camera.set_exposure(exposure.meter(self._exposed, exposure.MID_GREY))

    def set(self, condition: Condition) -> Look:
        """Bring a condition about, in the middle of its ranges, and check the picture."""
        known = self._looks.get(condition.name)
        self._send(condition, _commands(condition), known.fog_density if known else None)
        stops, density = (known.exposure, known.fog_density) if known else self._measure(condition)
        shots = self._shots() if stops is None else self._exposed(stops)
        look = Look.of(shots, stops, density)
        exposure.check_exposure(condition, shots)
        check_look(condition.name, look, self._looks)
        self._check_depth(condition, shots[0].depth)
        if condition.permanent:
            self._rig.engine.leave_mark(_mark(condition))
        first = self._looks.setdefault(condition.name, look)
        return first if known or first is look else self.set(condition)  # another engine was faster

    def begin(self, each: Pass) -> Look:
        """Set a pass's condition, with the numbers that the pass draws from its ranges."""
        look = self.set(each.condition)
        self._send(each.condition, each.commands(), look.fog_density)
        return look

    def check_ranges(self, condition: Condition) -> None:
        """See that the ranges in the commands of the condition that is set have an effect."""
        if not plan_commands.have_ranges(condition.commands):
            return
        look = self._looks[condition.name]
        self._send(condition, _commands(condition, share=0.2), look.fog_density)
        if Look.of(self._shots()).difference(look) < SAME:
            raise DepthcueError(
                f"The ranges in the commands for {condition.name} change nothing in the picture.",
                "Make the sun movable in the level, or write plain numbers in those commands.",
            )

    def _measure(self, condition: Condition) -> tuple[float | None, float | None]:
        """The exposure and the fog density that a condition needs."""
        density = self._find_fog(condition) if condition.visibility else None
        if not self._meters:
            return None, density
        known = [self._looks[c.name] for c in self._rig.plan.conditions if c.name in self._looks]
        # Before its own exposure can hide it, see that the light has changed at all.
        for stops in dict.fromkeys(look.exposure for look in known if look.exposure is not None):
            check_look(condition.name, Look.of(self._exposed(stops), stops), self._looks)
        return exposure.exposure_for(condition, self._exposed, next(iter(known), None)), density

    def _find_fog(self, condition: Condition) -> float:
        commands, wanted = _commands(condition), condition.visibility
        written = plan_commands.fog_density(commands)
        assert wanted and written
        alike = [each.name for each in self._rig.plan.conditions if each.visibility == wanted]
        # Fog is hard to measure by night, so start from what another condition found.
        found = (self._looks[name].fog_density for name in alike if name in self._looks)
        if (density := next(filter(None, found), None)) is None:
            self.expose_as_found()
            density = fog.find_density(condition.name, wanted, written, self._fogging(commands))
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
        news = [text for text in commands if text not in self._sent]
        self._current, self._sent = condition, commands
        if news:
            self._rig.camera.run(news)
            time.sleep(self._rig.plan.wait)

    def _refuse_after_permanent(self, condition: Condition) -> None:
        """With an exposure found for it, a night left by an earlier run would pass for day."""
        if condition.permanent or not any(each.permanent for each in self._rig.plan.conditions):
            return
        for actor in self._rig.engine.actors():
            if actor.startswith(_MARK):
                raise DepthcueError(
                    f"{condition.name} cannot be set: an earlier run left the level in "
                    f"{actor.removeprefix(_MARK)}, which cannot be undone.",
                    "Restart the level, then repeat the command: it resumes.",
                )

    def _prepare_undo(self) -> None:
        """Actors and fog go back to what they were, and all else to the first condition."""
        rig, first = self._rig, self._rig.plan.conditions[0]
        rig.engine.restore_moved_actors(rig.camera.with_actors(self._all_commands))
        if commands := _fog_of(self._all_commands):
            as_found = self._shots()
            with rig.engine.paused():
                density = fog.level_density(as_found, self._fogging(commands))
            restoring = plan_commands.with_fog_density(commands, density)
            rig.camera.run(restoring)
            rig.engine.on_exit(lambda: rig.camera.run(restoring))
        if not first.permanent:
            rig.engine.on_exit(lambda: rig.camera.run(_commands(first)))

    def _shots(self) -> list[Shot]:
        return [self._rig.take(view) for view in self._views]

    def _exposed(self, stops: float) -> list[Shot]:
        self._rig.camera.set_exposure(stops)
        return self._shots()

    def _fogging(self, commands: Sequence[str]) -> fog.Fogging:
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
                "Use commands that change light and fog only. If they do, restart the engine.",
            )


def _commands(condition: Condition, share: float = 0.5) -> list[str]:
    return plan_commands.filled(condition.commands, lambda span, _: within(span, share))


def _fog_of(commands: Sequence[str]) -> list[str]:
    """The last of the commands that set fog, if there is any."""
    return plan_commands.fog_commands(commands)[-1:]


def _mark(condition: Condition) -> str:
    return _MARK + condition.name.replace("-", "_")
