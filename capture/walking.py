"""Adding a path to a plan by walking it in the level."""

import math
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import DepthcueError
from ..core.progress import Report, Status, silent
from ..core.text import read_toml
from .planning import polylines
from .planning.plan import EYE_HEIGHT
from .planning.plan_file import build_plan
from .presets import toml_tables
from .shots import Point
from .unrealcv import Address, Player, open_engine

_SECONDS_BETWEEN_POLLS = 0.1
_TOLERANCE = 0.2  # metres by which the path may cut the walker's corners
_VIEW_BEHIND = 10.0  # metres by which the game's view may trail the pawn that it follows


def walk_path(
    file: Path, header: str, name: str, split: str, address: Address, report: Report = silent
) -> None:
    """Track the player until Ctrl-C or the end of the game, then append the path to a plan.

    Args:
        file: The plan file. It is not changed if the walk fails.
        header: The text to start the file with, if it does not exist yet.
        name: The new path's name.
        split: "train", "val" or "test".
        address: The engine in which the user walks.
        report: Receives the instructions for the user.
    """
    path = {"name": name, "split": split.lower(), "spacing": 1, "height": EYE_HEIGHT}
    # Refuse a bad name or a broken file now, not after the walk.
    data = read_toml(file) if file.exists() else tomllib.loads(header)
    paths = [*data.get("paths", []), {**path, "waypoints": [[0, 0], [1, 0]]}]
    build_plan({**data, "paths": paths, "separation": 0}, f"{file} with the path {name}")
    if not file.parent.is_dir():
        raise DepthcueError(
            f"There is no folder {file.parent}.", "Create it, or put the plan in another folder."
        )

    with open_engine(address) as engine:
        player = Player(engine)
        report(Status(f"Walk the path {name} in the level. Press Ctrl-C here when you are done."))
        trail = _follow(player)
    if len(trail) < 2:
        raise DepthcueError("The player did not move, so no path was added.", "Walk it again.")
    waypoints = polylines.simplify(trail, _TOLERANCE) - (0, 0, EYE_HEIGHT)
    text = toml_tables("paths", [{**path, "waypoints": waypoints.round(2).tolist()}])
    text = f"\n{text}" if file.exists() else f"{header}\n{text}"
    with file.open("a", encoding="utf-8") as opened:
        opened.write(text)
    report(Status(f"Added {name} to {file}: {polylines.length(waypoints):.0f} m."))


def _follow(player: Player) -> Array:
    """Return the player's eye positions as N x 3, from camera 0 unless its pawn was left behind."""
    steps: list[tuple[Point, Point]] = []
    with suppress(KeyboardInterrupt, DepthcueError):  # the end of the game must not lose the walk
        while True:
            positions = player.eye_positions()
            if not steps or max(map(math.dist, steps[-1], positions, strict=True)) > _TOLERANCE:
                steps.append(positions)
            time.sleep(_SECONDS_BETWEEN_POLLS)
    if not steps:
        return np.empty((0, 3))
    pawn, view = np.array(steps)[:, 0], np.array(steps)[:, -1]
    pawn_followed = np.linalg.norm(pawn - view, axis=1).max() < _VIEW_BEHIND
    return pawn if pawn_followed and np.ptp(pawn, axis=0).max() > _TOLERANCE else view
