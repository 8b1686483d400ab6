"""Which part of its frame a saved prediction shows. Only its size can tell."""

from pathlib import Path

from ..core.arrays import Depth, Size
from ..core.errors import DepthcueError
from ..core.geometry import Window
from ..core.images import resize
from ..datasets.protocols import nyu_window
from .protocols import PROTOCOLS, Protocol

_STRIDES = 14, 16  # networks round a frame's sides to multiples of these
_MOST_STRETCH = 0.05  # by that rounding
_TRIMMED = 0.8  # a map between this share of the frame, or of its half, and all of it has been cut


def fit_to_frame(depth: Depth, size: Size, protocol: Protocol, path: Path) -> Depth:
    """The map from the file `path`, at the frame's size.

    One of a benchmark's crop is put back in its place, and one of the whole frame is resized.
    """
    shape = depth.shape[0], depth.shape[1]
    if shape == size:
        return depth
    counted, crops = protocol.scored_window(size), _crops(size, protocol)
    found = f"{path} is {shape[1]}x{shape[0]}"
    if crop := next((each for each in crops if each[2:] == shape), None):
        if counted.intersection(crop) != counted:
            names = [
                k for k, p in PROTOCOLS.items() if crop in (p.scored_window(size), p.window(size))
            ]
            raise DepthcueError(
                f"{found}, a crop that lacks pixels which the protocol {protocol.name} counts.",
                "Save predictions of whole frames"
                + (f", or give --protocol {' or '.join(names)}." if names else "."),
            )
        return crop.padded_to(size, depth)
    if not _is_whole_view(shape, size, [counted, *(p.window(size) for p in PROTOCOLS.values())]):
        raise DepthcueError(
            f"{found}, so it is no view of all of the {size[1]}x{size[0]} frame.",
            f"Save predictions at {size[1]}x{size[0]}, or cut to the protocol's "
            f"{counted.width}x{counted.height}.",
        )
    return resize(depth, size)


def _crops(size: Size, protocol: Protocol) -> list[Window]:
    """Those that papers cut their maps to, beginning with this protocol's."""
    protocols = protocol, *PROTOCOLS.values()
    crops = [crop for each in protocols for crop in (each.scored_window(size), each.window(size))]
    return [*crops, nyu_window(size)]


def _is_whole_view(shape: Size, size: Size, crops: list[Window]) -> bool:
    is_rounded = any(shape[0] % stride == shape[1] % stride == 0 for stride in _STRIDES)
    if _is_in_proportion(shape, size):
        # Many papers halve NYU's frames, and then cut 304x228 from the middle.
        is_trimmed = any(_TRIMMED * side < shape[1] < side for side in (size[1], size[1] // 2))
        return is_rounded or not (is_trimmed or shape[1] == size[1])
    stretch = abs(shape[1] / shape[0] * size[0] / size[1] - 1)
    is_resized_crop = any(_is_in_proportion(shape, crop[2:]) for crop in crops)
    return is_rounded and stretch <= _MOST_STRETCH and not is_resized_crop


def _is_in_proportion(shape: Size, size: Size) -> bool:
    """Whether one factor makes the one of the other, to within rounding to whole pixels."""
    return abs(shape[0] * size[1] - shape[1] * size[0]) < max(size)
