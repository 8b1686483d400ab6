"""Capturing one shard's frames, and retaking those whose image and depth may disagree.

Every frame gets a quick check, which prefers false alarms to misses. A suspect frame is retaken at
once, while the level around it is still loaded. The game is paused, a second view is taken beside
it, and stereo matching decides whether its depth is right.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from ..core.errors import DepthcueError
from ..core.geometry import Intrinsics
from .checks.agreement import missing_depth_share, stereo_partner
from .checks.frame_pairs import Thumbnail, check_frame_pair
from .checks.screening import check_image_changed, is_usable
from .rig import Rig, shots_differ
from .shots import Shot, Viewpoint
from .unrealcv import PATCH_ADVICE

MAX_MISSING_DEPTH = 0.015  # the fraction of a frame that stereo may find nearer than its depth
_MAX_REJECTED = 3  # in one shard; more cannot be chance
_MIN_OVERLAP = 0.5  # of successive frames, below which the quick check is not reliable


class ShardCapture:
    """Captures the frames of one shard into `shots`.

    Args:
        rig: The engine and its camera.
        intrinsics: Those of the pass.
        name: The pass's name, for error messages.
        views: The viewpoint of each row.
        previous: The frame before the first row, if it is available.
    """

    def __init__(
        self,
        rig: Rig,
        intrinsics: Intrinsics,
        name: str,
        views: dict[int, Viewpoint],
        previous: Shot | None = None,
    ) -> None:
        self._rig, self._intrinsics, self._name, self._views = rig, intrinsics, name, views
        self._previous = self._thumbnail(previous) if previous else None
        self._overlaps: list[float] = []
        self.shots: dict[int, Shot] = {}  # by row; those left out are absent
        self.retaken: set[int] = set()
        self.rejected = 0

    def take(self) -> Iterator[int]:
        """Capture all frames. Yields 1 after each new frame, and 0 after each retaken one."""
        rig, waiting = self._rig, deque(self._views)
        while waiting:
            views = [self._views[row] for row in waiting]
            rig.jump_if_far(views[0])
            for shot in rig.take_series(views, masks=rig.plan.instances):
                suspect = self._screen(waiting.popleft(), shot)
                yield 1
                if suspect:
                    yield from self._retake(suspect)
                    break
        # Frames that are far apart say little about each other, so test one with stereo.
        if self.shots and not self.retaken and np.median(self._overlaps) < _MIN_OVERLAP:
            last = max(self.shots)
            if self._try_stereo(self._views[last])[1]:
                yield from self._retake([last])

    def _screen(self, row: int, shot: Shot) -> list[int]:
        """Keep a shot if it is usable. Returns the rows that it makes suspect."""
        if not is_usable(shot, self._rig.plan.clearance):
            return []
        before = max(self.shots, default=None)
        if self.retaken:
            self._previous = None if before is None else self._thumbnail(self.shots[before])
        current = self._thumbnail(shot)
        found = check_frame_pair(self._previous, current)
        self._overlaps.append(found.overlap)
        self.shots[row], self._previous = shot, current
        # Reflections and traffic displace detail for many frames in a row. If stereo has just
        # cleared the previous frame, they are the likelier cause.
        is_displaced = found.is_displaced and before not in self.retaken
        suspect = [row] if found.current_is_suspect or is_displaced or self.rejected else []
        if found.previous_is_suspect and before is not None and before not in self.retaken:
            suspect.insert(0, before)
        return suspect

    def _retake(self, rows: list[int]) -> Iterator[int]:
        """Retake these rows. If a fault is confirmed, retake the shard's earlier frames too."""
        for row in rows:
            first, view = self.shots.pop(row), self._views[row]
            shot, lacks_depth = self._try_stereo(view)
            self.retaken.add(row)
            if lacks_depth:
                self._reject(row)
            elif shot:
                self.shots[row] = shot
            before = self._views.get(row - 1, view.moved(ahead=-1))
            if lacks_depth or (
                shot and shots_differ(first, shot) and self._rig.detect_lag(before, view)
            ):
                rows += sorted(self.shots.keys() - self.retaken - set(rows), reverse=True)
            yield 0

    def _try_stereo(self, view: Viewpoint) -> tuple[Shot | None, bool]:
        """Return a new shot, or None if it is unusable, and whether its depth misses objects."""
        rig, plan = self._rig, self._rig.plan
        rig.jump_if_far(view)
        views = [view, stereo_partner(view, self._intrinsics)]
        with rig.engine.paused():
            shot, partner = rig.camera.shots(views, rig.settle + 1, plan.instances)
        if not is_usable(shot, plan.clearance):
            return None, False
        check_image_changed(shot, partner)
        is_waived = "coverage" in plan.waive
        return shot, not is_waived and missing_depth_share(
            shot, partner, self._intrinsics
        ) > MAX_MISSING_DEPTH

    def _reject(self, row: int) -> None:
        self.rejected += 1
        if self.rejected > _MAX_REJECTED:
            raise DepthcueError(
                "The plugin needs a patch. Depth is missing objects that the image shows in "
                f"{self.rejected} frames of {self._name}, such as frame {row}.",
                f'{PATCH_ADVICE} If you are sure that this check is wrong, add "coverage" to '
                "`waive` in the plan. Then run the same command again to resume.",
            )

    def _thumbnail(self, shot: Shot) -> Thumbnail:
        return Thumbnail.from_frame(shot.rgb, shot.depth, self._intrinsics, shot.view.pose)
