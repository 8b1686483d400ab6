"""What an evaluation protocol implies for stored frames. Scoring is in `depthcue.evaluation`."""

from typing import Any

from ..core.arrays import Size
from ..core.geometry import Window
from ..core.settings import look_up

PROTOCOL_NAMES = (
    *("kitti-eigen", "kitti-bts", "kitti-adabins", "kitti-marigold", "kitti-cropped"),
    *("nyu", "thesis-kitti", "thesis-capture", "full"),
)


def nyu_window(size: Size, rows: Size = (45, 472), columns: Size = (43, 608)) -> Window:
    """Scale a window of NYU's 640x480 frames to `size`.

    The default (start, stop) rows and columns are the part inside the white border that has depth.
    """
    top, bottom = (row * size[0] / 480 for row in rows)
    left, right = (column * size[1] / 640 for column in columns)
    return Window.from_bounds((top, bottom), (left, right))


def protocol_fields(protocol: str, size: Size, farthest: float | None = None) -> dict[str, Any]:
    """Return the `SequenceInfo` fields for frames of this protocol, size and range in metres."""
    protocol = look_up({name: name for name in PROTOCOL_NAMES}, protocol, "protocol")
    window = nyu_window(size) if protocol == "nyu" else None
    return {"protocol": protocol, "valid_window": window, "farthest": farthest}
