"""Taking shots for a plan: waiting for the level to stream in, and for the picture to settle."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

import cv2
import numpy as np

from ..core.errors import DepthcueError
from ..core.progress import Report, Status
from .instances import Register
from .planning.plan import Camera, Plan, within
from .shots import Shot, Viewpoint
from .unrealcv import Address, Engine, Listener, SpawnedCamera, open_engine

_STREAMED_RADIUS = 50.0  # metres around the player that we take to be loaded
_STEADY = 0.25  # grey levels between two captures of a settled picture
_MOST_SETTLING_CAPTURES = 30  # traffic never lets a picture settle


class Rig:
    """One engine, with the plan's camera in it."""

    def __init__(self, engine: Engine, plan: Plan) -> None:
        self.engine, self.plan = engine, plan
        self.settle = plan.camera.settle
        self._has_arrived = False
        engine.resume()
        self.camera = SpawnedCamera(engine)
        # The plan's commands come first, as some only work before the first capture.
        self.camera.run(plan.camera.commands)
        self._set_lens(plan.camera)

    @cached_property
    def register(self) -> Register:
        return Register(self.engine)

    @contextmanager
    def using(self, camera: Camera) -> Iterator[None]:
        """Another size and field of view for a while."""
        if camera == self.plan.camera:
            yield
            return
        self._set_lens(camera)
        yield
        self._set_lens(self.plan.camera)

    def arrive(self, view: Viewpoint) -> None:
        """Jump to a view, and wait until the level has loaded and the picture is steady."""
        is_loaded = self._is_loaded(view)
        self.camera.move(view)
        if not is_loaded:
            time.sleep(self.plan.wait)
        self._has_arrived = True
        if not self.settle:
            return
        before = self.camera.picture()
        for _ in range(_MOST_SETTLING_CAPTURES):
            after = self.camera.picture()
            if cv2.norm(before, after, cv2.NORM_L1) < _STEADY * after.size:
                break
            before = after

    def approach(self, view: Viewpoint) -> None:
        """Arrive at a view, unless it is so near that the usual settling will do."""
        if not self._is_loaded(view):
            self.arrive(view)

    def take(self, view: Viewpoint, *, masks: bool = False) -> Shot:
        """One shot from anywhere."""
        self.arrive(view)
        (shot,) = self.camera.shots([view], max(self.settle, 1), masks)
        return shot

    def follow(self, views: Sequence[Viewpoint], *, masks: bool = False) -> Iterator[Shot]:
        """A shot from each view, in as few ticks as settling allows."""
        return self.camera.shots(views, self.settle, masks)

    def allow_for_lag(self, before: Viewpoint, view: Viewpoint) -> bool:
        """Settle from now on if the first capture after this move differs from the second.

        Returns whether that is news.
        """
        if self.settle:
            return False
        with self.engine.paused():
            _, first, second = self.follow([before, view, view])
        self.settle = int(differ(first, second))
        return bool(self.settle)

    def _is_loaded(self, view: Viewpoint) -> bool:
        distance = math.dist(self.camera.view.position, view.position)
        return self._has_arrived and distance <= _STREAMED_RADIUS

    def _set_lens(self, camera: Camera) -> None:
        self.camera.set_lens(camera.size, within(camera.fov))


@contextmanager
def open_rigs(
    plan: Plan,
    engines: Sequence[Address],
    report: Report,
    listen: Callable[[], Listener | None] = lambda: None,
) -> Iterator[list[Rig]]:
    """A rig on each engine, or on the built-in city. `listen` makes each connection's listener."""
    with ExitStack() as stack:
        if not engines:
            report(Status("Starting the built-in city"))
            from .city import CityServer  # here, since numba is slow to import

            # It shares this process, so whatever stalls us must not make it hang up.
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


def differ(one: Shot, other: Shot) -> bool:
    """Whether two shots from one view differ by more than a renderer's noise."""
    if cv2.norm(one.rgb, other.rgb, cv2.NORM_L1) > 2 * one.rgb.size:
        return True
    return bool((~np.isclose(one.depth, other.depth, rtol=0.02)).mean() > 0.0005)
