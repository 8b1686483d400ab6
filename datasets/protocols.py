"""What a benchmark's protocol says of its frames. The evaluation package does the scoring."""

from typing import Any

from ..core.arrays import Size
from ..core.geometry import Window
from ..core.settings import look_up

PROTOCOL_NAMES = (
    *("kitti-eigen", "kitti-bts", "kitti-adabins", "kitti-marigold", "kitti-cropped"),
    *("nyu", "thesis-kitti", "thesis-capture", "full"),
)


def nyu_window(size: Size, rows: Size = (45, 472), columns: Size = (43, 608)) -> Window:
    """Given at 640x480. By default, the part inside NYU's white border that has depth."""
    top, bottom = (row * size[0] / 480 for row in rows)
    left, right = (column * size[1] / 640 for column in columns)
    return Window.from_bounds((top, bottom), (left, right))


def protocol_facts(protocol: str, size: Size, farthest: float | None = None) -> dict[str, Any]:
    """The fields of a `SequenceInfo` whose frames are usually scored by that protocol."""
    protocol = look_up({name: name for name in PROTOCOL_NAMES}, protocol, "protocol")
    window = nyu_window(size) if protocol == "nyu" else None
    return {"protocol": protocol, "valid_window": window, "farthest": farthest}
