"""Taking a pass's frames, and taking again those whose picture and depth may disagree.

Every frame gets a quick look, which errs towards doubt. A doubtful one is taken again at once,
while the level around it is still loaded: in a pause, with a second view beside it. Stereo then
decides.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from ..core.errors import DepthcueError
from ..core.geometry import Intrinsics
from .checks.agreement import missing_depth_share, stereo_partner
from .checks.frame_pairs import Thumbnail, check_frame_pair
from .checks.screening import check_picture_moved, is_usable
from .rig import Rig, differ
from .shots import Shot, Viewpoint
from .unrealcv import PATCH

MAX_MISSING_DEPTH = 0.015  # the share of a frame that stereo may find nearer than its depth
_MOST_REJECTED = 3  # in one shard; more cannot be chance
_LEAST_OVERLAP = 0.5  # of successive frames, for the quick look to see what all of them lack


class ShardCapture:
    """The frames of one shard. `previous` is the frame before them, if it is at hand."""

    def __init__(
        self,
        rig: Rig,
        lens: Intrinsics,
        name: str,
        views: dict[int, Viewpoint],
        previous: Shot | None = None,
    ) -> None:
        self._rig, self._lens, self._name, self._views = rig, lens, name, views
        self._previous = self._shrunk(previous) if previous else None
        self._overlaps: list[float] = []
        self.shots: dict[int, Shot] = {}  # by row; those left out are absent
        self.retaken: set[int] = set()
        self.rejected = 0

    def take(self) -> Iterator[int]:
        """Take them all. Yields 1 after each new frame, and 0 after one that was taken again."""
        rig, waiting = self._rig, deque(self._views)
        while waiting:
            views = [self._views[row] for row in waiting]
            rig.approach(views[0])
            for shot in rig.follow(views, masks=rig.plan.instances):
                doubtful = self._look_at(waiting.popleft(), shot)
                yield 1
                if doubtful:
                    yield from self._retake(doubtful)
                    break
        # Frames that lie far apart cannot vouch for each other, so stereo tries one of them.
        if self.shots and not self.retaken and np.median(self._overlaps) < _LEAST_OVERLAP:
            last = max(self.shots)
            if self._try_stereo(self._views[last])[1]:
                yield from self._retake([last])

    def _look_at(self, row: int, shot: Shot) -> list[int]:
        """Keep a shot if it is usable. Returns the rows that it casts doubt on."""
        if not is_usable(shot, self._rig.plan.clearance):
            return []
        before = max(self.shots, default=None)
        if self.retaken:
            self._previous = None if before is None else self._shrunk(self.shots[before])
        current = self._shrunk(shot)
        found = check_frame_pair(self._previous, current)
        self._overlaps.append(found.overlap)
        self.shots[row], self._previous = shot, current
        # Reflections and traffic displace detail for many frames on end. If stereo has just
        # cleared the frame before, that is the likelier cause.
        is_displaced = found.is_displaced and before not in self.retaken
        doubtful = [row] if found.about_current or is_displaced or self.rejected else []
        if found.about_previous and before is not None and before not in self.retaken:
            doubtful.insert(0, before)
        return doubtful

    def _retake(self, rows: list[int]) -> Iterator[int]:
        """Once a fault is proved, the quick look is not trusted with the earlier frames either."""
        for row in rows:
            first, view = self.shots.pop(row), self._views[row]
            shot, is_blind = self._try_stereo(view)
            self.retaken.add(row)
            if is_blind:
                self._reject(row)
            elif shot:
                self.shots[row] = shot
            before = self._views.get(row - 1, view.moved(ahead=-1))
            if is_blind or (shot and differ(first, shot) and self._rig.allow_for_lag(before, view)):
                rows += sorted(self.shots.keys() - self.retaken - set(rows), reverse=True)
            yield 0

    def _try_stereo(self, view: Viewpoint) -> tuple[Shot | None, bool]:
        """A new shot if it is usable, and whether its depth lacks what its picture shows."""
        rig, plan = self._rig, self._rig.plan
        rig.approach(view)
        views = [view, stereo_partner(view, self._lens)]
        with rig.engine.paused():
            shot, partner = rig.camera.shots(views, rig.settle + 1, plan.instances)
        if not is_usable(shot, plan.clearance):
            return None, False
        check_picture_moved(shot, partner)
        is_waived = "coverage" in plan.waive
        return shot, not is_waived and missing_depth_share(
            shot, partner, self._lens
        ) > MAX_MISSING_DEPTH

    def _reject(self, row: int) -> None:
        self.rejected += 1
        if self.rejected > _MOST_REJECTED:
            raise DepthcueError(
                "The plugin needs its patch. Depth is blind to things that the picture shows "
                f"in {self.rejected} frames of {self._name}, such as frame {row}.",
                f'{PATCH} If you know the check to be wrong, add "coverage" to `waive` in the '
                "plan. The same command then resumes.",
            )

    def _shrunk(self, shot: Shot) -> Thumbnail:
        return Thumbnail.from_frame(shot.rgb, shot.depth, self._lens, shot.view.pose)
