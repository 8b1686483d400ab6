"""Which object each pixel of a recorded frame shows, with its class and dimensions.

The column `instances` numbers a frame's objects from 1, largest first; 0 is sky or unknown. The
column `objects` holds their list as JSON, padded with spaces, so that each shard stands alone.
"""

import json
from dataclasses import dataclass

from ..core.arrays import Array, Size
from ..core.errors import DepthcueError
from .frames import Frame
from .table import Column

LIST_BYTES = 2**17  # room for about 1,000 objects in a frame


@dataclass(frozen=True)
class Thing:
    name: str
    kind: str  # its class in the engine
    size: list[float]  # metres along the world's X, Y and Z, when it was first listed


def instance_columns(size: Size) -> dict[str, Column]:
    return {
        "instances": Column("uint16", {"y": size[0], "x": size[1]}),
        "objects": Column("uint8", {"json_byte": LIST_BYTES}),
    }


def has_instances(frame: Frame) -> bool:
    return "instances" in frame.sequence.table.columns


def read_instances(frame: Frame) -> tuple[Array, list[Thing]]:
    """A recorded frame's mask and objects. Pixels of value k show object k - 1."""
    if not has_instances(frame):
        raise DepthcueError(
            f"Sequence {frame.sequence.info.name} has no recorded masks.",
            "Record it with `instances = true` in the plan.",
        )
    table = frame.sequence.table
    things = json.loads(table.read("objects", frame.row).tobytes())
    return table.read("instances", frame.row), [Thing(**thing) for thing in things]
