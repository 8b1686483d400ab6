"""Adding a path to a plan by walking it in the level."""

import math
import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from ..core.text import read_toml
from .planning import polylines
from .planning.plan import EYE_HEIGHT
from .planning.plan_file import build_plan
from .presets import toml_tables
from .rig import PLAYER
from .shots import Point
from .unrealcv.connection import Address, Connection, ConnectionLost
from .unrealcv.decoding import decode_position

_SECONDS_BETWEEN_POLLS = 0.1
_TOLERANCE = 0.2  # metres by which the path may cut the walker's corners


def walk_path(file: Path, name: str, split: str, engine: Address, report: Report = silent) -> None:
    """Follow the player until Ctrl-C or the engine's exit, then append the path to the file."""
    path = {"name": name, "split": split.lower(), "spacing": 1, "height": EYE_HEIGHT}
    # Refuse a bad name or a broken file now, not after the walk.
    data = read_toml(file)
    paths = [*data.get("paths", []), {**path, "waypoints": [[0, 0], [1, 0]]}]
    build_plan({**data, "paths": paths, "separation": 0}, f"{file} with the path {name}")

    with Connection(engine) as connection:
        report(Status(f"Walk the path {name} in the level. Press Ctrl-C here when you are done."))
        trail = _follow_player(connection)
    if len(trail) < 2:
        raise DepthcueError("The player did not move, so no path was added.", "Walk it again.")
    waypoints = polylines.simplify(np.array(trail), _TOLERANCE) - (0, 0, EYE_HEIGHT)
    text = toml_tables("paths", [{**path, "waypoints": waypoints.round(2).tolist()}])
    with file.open("a", encoding="utf-8") as opened:
        opened.write(f"\n{text}")
    report(Status(f"Added {name} to {file}: {polylines.length(waypoints):.0f} m."))


def _follow_player(connection: Connection) -> list[Point]:
    trail: list[Point] = []
    with suppress(KeyboardInterrupt, ConnectionLost):
        while True:
            eyes = decode_position(connection.ask("vget", f"{PLAYER}/location"))
            if not trail or math.dist(trail[-1], eyes) > _TOLERANCE:
                trail.append(eyes)
            time.sleep(_SECONDS_BETWEEN_POLLS)
    return trail
