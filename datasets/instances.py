"""The instance masks of captured frames, with each object's class and dimensions.

The column `instances` numbers a frame's objects from 1, largest first, and is 0 for sky or unknown.
The column `objects` holds the list of those objects as JSON, padded with spaces. Each frame has its
own list, so that shards can be written independently.
"""

import json
from dataclasses import dataclass

from ..core.arrays import Array, Size
from ..core.errors import DepthcueError
from .frames import Frame
from .table import Column

OBJECT_LIST_BYTES = 2**17  # room for about 1,000 objects in a frame


@dataclass(frozen=True)
class SceneObject:
    """An object in a captured frame. Its fields are stored on disk under these names."""

    name: str
    kind: str  # its class in the engine
    size: list[float]  # metres along the world's X, Y and Z, when it was first listed


def instance_columns(size: Size) -> dict[str, Column]:
    """The two columns that a sequence of this (height, width) needs to store masks."""
    return {
        "instances": Column("uint16", {"y": size[0], "x": size[1]}),
        "objects": Column("uint8", {"json_byte": OBJECT_LIST_BYTES}),
    }


def has_instances(frame: Frame) -> bool:
    """Whether the frame was captured with object masks, which `read_instances` needs."""
    return "instances" in frame.sequence.table.columns


def read_instances(frame: Frame) -> tuple[Array, list[SceneObject]]:
    """Return a captured frame's height x width uint16 mask, and its list of objects.

    Pixels of value k show the object at index k - 1. Sky and unlabelled pixels are 0.
    """
    if not has_instances(frame):
        raise DepthcueError(
            f"Sequence {frame.sequence.info.name} has no recorded masks.",
            "Record it with `instances = true` in the plan.",
        )
    table = frame.sequence.table
    objects = json.loads(table.read("objects", frame.row).tobytes())
    return table.read("instances", frame.row), [SceneObject(**entry) for entry in objects]
