"""The player, around whom Unreal loads the level.

Camera 0 belongs to the first pawn, if there was one on the first tick, and stays with that pawn
when the user gets into a car. The game's own view follows any pawn, but may trail it by metres.
"""

import math

import numpy as np

from ...core.errors import DepthcueError
from ..shots import CENTIMETRES, Point
from .connection import PRESS_PLAY_ADVICE, command
from .decoding import decode_position
from .engine import Engine

_PROBE = 0.5  # metres by which the player is lifted, to see which of the two follows


class Player:
    """Reads and moves the player. Create it before spawning a camera, which could get id 0."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._connection = engine, engine.connection
        questions = ["vget /cameras", "vget /camera/0/location"]
        listed, place = self._connection.ask_all(questions, may_fail=True)
        self._has_camera = listed.startswith("PawnSensor") and not place.startswith("error")
        views = [actor for actor in engine.actors() if "CameraManager" in actor]
        self._trackers = ["/camera/0"] * self._has_camera + [f"/object/{v}" for v in views[:1]]
        self.eye_positions()

    def eye_positions(self) -> tuple[Point, Point]:
        """Return the eyes' position in metres, according to camera 0 and to the game's view.

        If only one of the two exists, it is used for both.
        """
        questions = [f"vget {each}/location" for each in self._trackers]
        replies = self._connection.ask_all(questions, may_fail=True)
        positions = [decode_position(reply) for reply in replies if not reply.startswith("error")]
        if not positions:
            raise DepthcueError(
                f"The level at {self._engine.name} has no player.", PRESS_PLAY_ADVICE
            )
        return positions[0], positions[-1]

    def move_command(self, origin: Point) -> str:
        place = [metres * CENTIMETRES for metres in origin]
        if self._has_camera:
            return command("vset", "/camera/0/location", *place)
        return command("vrun", "BugItGo", *place)  # the engine's own teleport

    def restore_on_exit(self) -> None:
        """Put the player back on exit.

        We can read the eyes' position but only set the pawn's origin, so a test move measures the
        offset.
        """
        before = self.eye_positions()
        x, y, z = before[-1]
        probe = x, y, z + _PROBE
        self._connection.ask_all([self.move_command(probe)])
        self._connection.ask("vget", "/unrealcv/version")  # the eyes follow a tick later
        after = self.eye_positions()
        moves = [(a, b) for a, b in zip(before, after, strict=True) if math.dist(a, b) > 0.01]
        old, new = moves[0] if moves else (probe, probe)
        x, y, z = np.add(probe, np.subtract(old, new)).tolist()
        self._engine.send_on_exit(self.move_command((x, y, z)))
        if not self._has_camera:
            self._engine.send_on_exit("vcmd Walk")  # that teleport switches collisions off
