"""Our camera in a running level, and the undoing of all that we change there."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Depth, Rgb
from ..core.errors import DepthcueError
from .planning.plan import Camera, Plan, within
from .shots import CENTIMETRES, Viewpoint
from .unrealcv.connection import Address, Connection, command
from .unrealcv.decoding import (
    decode_depth,
    decode_numbers,
    decode_picture,
    decode_position,
    decode_view,
)

PLAYER = "/camera/0"
_PLAYER_BEHIND = 5.0  # metres; the level streams around the player, who must stay out of view
_STREAMED_RADIUS = 50.0  # metres around the player that we take to be loaded
_STEADY = 0.25  # grey levels between two captures of a settled picture
_MOST_SETTLING_CAPTURES = 30  # traffic never lets a picture settle


@dataclass(frozen=True)
class Shot:
    """What the camera saw in one tick, and where the engine says that it stood."""

    view: Viewpoint
    rgb: Rgb
    depth: Depth
    mask: Rgb | None = None  # each object in its own colour, if the plan asks for instances


@contextmanager
def open_rig(address: Address, plan: Plan) -> Iterator[Rig]:
    with Connection(address, plan.timeout) as connection, ExitStack() as undo:
        yield Rig(connection, plan, undo)


class Rig:
    """Comes from `open_rig`. It spawns a camera, since the player's lags and can stick."""

    def __init__(self, connection: Connection, plan: Plan, undo: ExitStack) -> None:
        self.connection = connection
        self.plan = plan
        self._undo = undo
        self._actors: dict[str, str] = {}
        self._last_view: Viewpoint | None = None
        self.version = connection.ask("vget", "/unrealcv/version")
        self.level = connection.ask("vget", "/level/name")
        if self.is_paused():
            self.on_exit(["vset /action/game/pause"])
            connection.ask("vset", "/action/game/resume")  # nothing streams in a paused game
        self.restore_on_exit(f"{PLAYER}/location")
        self._actor = connection.ask("vset", "/cameras/spawn")
        self.on_exit([command("vset", f"/object/{self._actor}/destroy")])
        self._id = self._find_camera()
        self._camera = f"/camera/{self._id}"
        # The plan's commands come first, as some only work before the first capture.
        connection.ask_all(self.resolve(plan.camera.commands))
        self._set_lens(plan.camera)

    def on_exit(self, commands: Sequence[str]) -> None:
        """Send these when the rig closes, before those that were given earlier."""

        def send() -> None:
            with suppress(DepthcueError):  # the engine may be gone, and that is reported elsewhere
                self.connection.ask_all(commands)

        self._undo.callback(send)

    def restore_on_exit(self, location_or_rotation: str) -> None:
        numbers = decode_numbers(self.connection.ask("vget", location_or_rotation), 3)
        self.on_exit([command("vset", location_or_rotation, *numbers)])

    def resolve(self, commands: Sequence[str]) -> list[str]:
        """A plan's commands, with names in place of {camera} and {ClassName}."""

        def name(placeholder: re.Match[str]) -> str:
            return str(self._id) if placeholder[1] == "camera" else self._find_actor(placeholder[1])

        return [re.sub(r"\{(\w+)\}", name, text) for text in commands]

    def is_paused(self) -> bool:
        return self.connection.ask("vget", "/action/game/is_paused") == "true"

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.connection.ask("vset", "/action/game/pause")
        try:
            yield
        finally:
            with suppress(DepthcueError):
                self.connection.ask("vset", "/action/game/resume")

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
        last = self._last_view
        self.connection.ask_all(self._move(view))
        if last is None or math.dist(last.position, view.position) > _STREAMED_RADIUS:
            time.sleep(self.plan.wait)
        if not self.plan.camera.settle:
            return
        before = self._picture()
        for _ in range(_MOST_SETTLING_CAPTURES):
            after = self._picture()
            if np.abs(after.astype(np.int16) - before).mean() < _STEADY:
                break
            before = after

    def take(self, view: Viewpoint) -> Shot:
        """One shot from anywhere."""
        self.arrive(view)
        (shot,) = self.follow([view])
        return shot

    def follow(self, views: Sequence[Viewpoint]) -> Iterator[Shot]:
        """A shot from each view, in as few ticks as settling allows.

        One tick takes a shot, moves on and starts settling there. The next tick's requests
        go out before a shot is decoded, so the engine renders while the caller works.
        """
        settle = [f"vget {self._camera}/lit bmp"] * self.plan.camera.settle
        parts = ["location", "rotation", "lit bmp", "depth npy"]
        parts += ["object_mask bmp"] if self.plan.instances else []
        take = [f"vget {self._camera}/{part}" for part in parts]
        ticks: list[tuple[Viewpoint | None, list[str]]] = []  # each with the view that it takes
        for here, there in zip([None, *views], [*views, None], strict=True):
            onward = self._move(there) + settle[:1] if there else []
            ticks.append((here, (take if here else []) + onward))
            ticks += [(None, [capture]) for capture in settle[1:] if there]

        sent = self.connection.send(ticks[0][1], one_tick=True)
        for number, (view, _) in enumerate(ticks, start=1):
            replies = self.connection.receive(sent)
            if number < len(ticks):
                sent = self.connection.send(ticks[number][1], one_tick=True)
            if view:
                yield self._decode(view, replies)

    def _decode(self, wanted: Viewpoint, replies: list[bytes]) -> Shot:
        view = decode_view(*(reply.decode(errors="replace") for reply in replies[:2]))
        size = self._size
        if not view.is_close_to(wanted):
            raise DepthcueError(
                f"The camera is stuck: it was sent to {wanted}, and stands at {view}.",
                "Restart the level, and see that nothing in it moves, spawns or removes cameras.",
            )
        mask = decode_picture(replies[4], size) if self.plan.instances else None
        return Shot(view, decode_picture(replies[2], size), decode_depth(replies[3], size), mask)

    def _picture(self) -> Rgb:
        (bmp,) = self.connection.receive(self.connection.send([f"vget {self._camera}/lit bmp"]))
        return decode_picture(bmp, self._size)

    def _move(self, view: Viewpoint) -> list[str]:
        self._last_view = view
        return [
            # By name, though read back by id: if the ids ever shift, the two disagree.
            _place(f"/object/{self._actor}", view),
            command("vset", f"{self._camera}/rotation", view.pitch, view.yaw, view.roll),
            _place(PLAYER, view.moved(ahead=-_PLAYER_BEHIND)),
        ]

    def _find_camera(self) -> int:
        """Cameras are listed in no set order, so move ours to where no other is, and look."""
        ids = range(1, len(self.connection.ask("vget", "/cameras").split()))
        locations = [f"vget /camera/{number}/location" for number in ids]
        heights = [decode_position(reply)[2] for reply in self.connection.ask_all(locations)]
        spot = Viewpoint((0.0, 0.0, max(heights, default=0) + 10))
        _, *replies = self.connection.ask_all([_place(f"/object/{self._actor}", spot), *locations])
        for number, reply in zip(ids, replies, strict=True):
            if Viewpoint(decode_position(reply)).is_close_to(spot):
                return number
        raise DepthcueError(
            f"The camera is stuck: {self._actor} was spawned, but no camera moves with it.",
            "Restart the level, and update the UnrealCV plugin to its 5.2 branch.",
        )

    def _set_lens(self, camera: Camera) -> None:
        self._size, ask = camera.size, self.connection.ask
        fov = within(camera.fov)
        settings: dict[str, Sequence[float]] = {"size": camera.size[::-1], "fov": [fov]}
        for setting, wanted in settings.items():
            ask("vset", f"{self._camera}/{setting}", *wanted)
            found = ask("vget", f"{self._camera}/{setting}")
            if not np.allclose(decode_numbers(found, len(wanted)), wanted, atol=0.01):
                raise DepthcueError(
                    f"The camera's {setting} was set to {command(*wanted)}, but reads {found}.",
                    "Update the UnrealCV plugin to its 5.2 branch.",
                )

    def _find_actor(self, class_name: str) -> str:
        if class_name not in self._actors:
            actors = self.connection.ask("vget", "/objects").split()
            # Actors are mostly named for their class, which saves asking thousands.
            likely = [actor for actor in actors if actor.startswith(class_name.removesuffix("_C"))]
            for group in (likely, actors):
                classes = self.connection.ask_all([f"vget /object/{a}/uclass_name" for a in group])
                if class_name in classes:
                    return self._actors.setdefault(class_name, group[classes.index(class_name)])
            raise DepthcueError(
                f"The plan names {{{class_name}}}, but {self.level} has no actor of that class.",
                "Add one to the level, or write an actor's own name in that command.",
            )
        return self._actors[class_name]


def _place(thing: str, view: Viewpoint) -> str:
    return command("vset", f"{thing}/location", *(x * CENTIMETRES for x in view.position))
