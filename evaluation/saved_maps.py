"""Inferring from its size which part of a frame a saved prediction covers."""

from pathlib import Path

from ..core.arrays import Depth, Size
from ..core.errors import DepthcueError
from ..core.geometry import Window
from ..core.images import resize
from ..datasets.protocols import nyu_window
from .protocols import PROTOCOLS, Protocol

_STRIDES = 14, 16  # networks round a frame's sides to multiples of these
_MOST_STRETCH = 0.05  # the largest change of aspect ratio that such rounding explains
# A map between this share and all of the frame's width, or of half its width, is taken to be a
# crop.
_TRIMMED = 0.8


def fit_to_frame(depth: Depth, size: Size, protocol: Protocol, path: Path) -> Depth:
    """Bring a depth map from the file `path` to the frame's `size` (height, width).

    A map with the size of a benchmark's crop is padded into place, and a map of the whole frame is
    resized. A map whose position is ambiguous raises an error.
    """
    shape = depth.shape[0], depth.shape[1]
    if shape == size:
        return depth
    scored, crops = protocol.scored_window(size), _crops(size, protocol)
    described = f"{path} is {shape[1]}x{shape[0]}"
    if crop := next((each for each in crops if each[2:] == shape), None):
        if scored.intersection(crop) != scored:
            names = [
                k for k, p in PROTOCOLS.items() if crop in (p.scored_window(size), p.window(size))
            ]
            raise DepthcueError(
                f"{described}, which is a crop that lacks some pixels that the protocol "
                f"{protocol.name} scores.",
                "Save predictions of whole frames"
                + (f", or pass --protocol {' or '.join(names)}." if names else "."),
            )
        return crop.padded_to(size, depth)
    if not _is_whole_view(shape, size, [scored, *(p.window(size) for p in PROTOCOLS.values())]):
        raise DepthcueError(
            f"{described}, which is neither a resized copy of the {size[1]}x{size[0]} frame nor a "
            "known crop of it.",
            f"Save predictions at {size[1]}x{size[0]}, or crop them to the protocol's "
            f"{scored.width}x{scored.height}.",
        )
    return resize(depth, size)


def _crops(size: Size, protocol: Protocol) -> list[Window]:
    """Return the crops that papers apply to their maps, with this protocol's first."""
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
    """Whether the two sizes have the same aspect ratio, up to rounding to whole pixels."""
    return abs(shape[0] * size[1] - shape[1] * size[0]) < max(size)
