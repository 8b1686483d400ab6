"""Taking shots, after waiting for the level to load and for the image to settle."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

import cv2
import numpy as np

from ..core.errors import DepthcueError
from ..core.progress import Report, Status
from .instances import ActorRegistry
from .planning.plan import Camera, Plan, value_in_range
from .shots import Shot, Viewpoint
from .unrealcv import Address, Engine, Listener, SpawnedCamera, open_engine

_STREAMED_RADIUS = 50.0  # metres around the player that we assume are loaded
_SETTLED_DIFFERENCE = 0.25  # grey levels between two captures of a settled image
_MAX_SETTLING_CAPTURES = 30  # with traffic, an image never settles


class Rig:
    """One engine, with the plan's camera spawned in it.

    `settle` is the number of captures that are discarded before each frame.
    """

    def __init__(self, engine: Engine, plan: Plan) -> None:
        self.engine, self.plan = engine, plan
        self.settle = plan.camera.settle
        self._has_jumped = False
        engine.resume()
        self.camera = SpawnedCamera(engine)
        # The plan's commands come first, as some only work before the first capture.
        self.camera.run(plan.camera.commands)
        self._apply_camera(plan.camera)

    @cached_property
    def registry(self) -> ActorRegistry:
        return ActorRegistry(self.engine)

    @contextmanager
    def using_camera(self, camera: Camera) -> Iterator[None]:
        """Use another camera's size and field of view while the block runs."""
        if camera == self.plan.camera:
            yield
            return
        self._apply_camera(camera)
        yield
        self._apply_camera(self.plan.camera)

    def jump_to(self, view: Viewpoint) -> None:
        """Move to a view, and wait until the level has loaded and the image is steady."""
        is_loaded = self._is_loaded(view)
        self.camera.move(view)
        if not is_loaded:
            time.sleep(self.plan.wait)
        self._has_jumped = True
        if not self.settle:
            return
        before = self.camera.image()
        for _ in range(_MAX_SETTLING_CAPTURES):
            after = self.camera.image()
            if cv2.norm(before, after, cv2.NORM_L1) < _SETTLED_DIFFERENCE * after.size:
                break
            before = after

    def jump_if_far(self, view: Viewpoint) -> None:
        """Call `jump_to`, unless the view is so near that the usual settling is enough."""
        if not self._is_loaded(view):
            self.jump_to(view)

    def take(self, view: Viewpoint, *, masks: bool = False) -> Shot:
        """Jump to a view and take one shot."""
        self.jump_to(view)
        (shot,) = self.camera.shots([view], max(self.settle, 1), masks)
        return shot

    def take_series(self, views: Sequence[Viewpoint], *, masks: bool = False) -> Iterator[Shot]:
        """Take a shot from each of these nearby views, in as few engine ticks as possible."""
        return self.camera.shots(views, self.settle, masks)

    def detect_lag(self, before: Viewpoint, view: Viewpoint) -> bool:
        """Turn settling on if the first capture after this move differs from the second.

        Returns whether this call turned it on.
        """
        if self.settle:
            return False
        with self.engine.paused():
            _, first, second = self.take_series([before, view, view])
        self.settle = int(shots_differ(first, second))
        return bool(self.settle)

    def _is_loaded(self, view: Viewpoint) -> bool:
        distance = math.dist(self.camera.view.position, view.position)
        return self._has_jumped and distance <= _STREAMED_RADIUS

    def _apply_camera(self, camera: Camera) -> None:
        self.camera.set_size_and_fov(camera.size, value_in_range(camera.fov))


@contextmanager
def open_rigs(
    plan: Plan,
    engines: Sequence[Address],
    report: Report,
    listen: Callable[[], Listener | None] = lambda: None,
) -> Iterator[list[Rig]]:
    """Connect to each engine, or start the built-in city if there is none, and yield their rigs.

    `listen` is called once per connection, and may return a listener for its commands and replies.
    """
    with ExitStack() as stack:
        if not engines:
            report(Status("Starting the built-in city"))
            from .city import CityServer  # here, since numba is slow to import

            # It shares this process, so it must not hang up when we stall.
            engines = [stack.enter_context(CityServer(patience=None)).address]
        rigs = [
            Rig(stack.enter_context(open_engine(address, plan.timeout, listen())), plan)
            for address in dict.fromkeys(engines)
        ]
        if len({rig.engine.level for rig in rigs}) > 1:
            levels = ", ".join(f"{rig.engine.level} at {rig.engine.name}" for rig in rigs)
            raise DepthcueError(
                f"The engines run different levels: {levels}.", "Open the same level in each."
            )
        report(Status(f"Checking {rigs[0].engine.level}"))
        yield rigs


def shots_differ(one: Shot, other: Shot) -> bool:
    """Whether two shots from one view differ by more than a renderer's noise."""
    if cv2.norm(one.rgb, other.rgb, cv2.NORM_L1) > 2 * one.rgb.size:
        return True
    return bool((~np.isclose(one.depth, other.depth, rtol=0.02)).mean() > 0.0005)
