"""Which pixels count in a score, and how they are averaged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..core.arrays import Size
from ..core.errors import DepthcueError
from ..core.settings import look_up
from ..datasets import Frames

Window = tuple[slice, slice]  # rows, columns


def whole_frame(size: Size) -> Window:
    return slice(None), slice(None)


def garg_crop(size: Size) -> Window:
    height, width = size
    rows = slice(int(0.40810811 * height), int(0.99189189 * height))
    return rows, slice(int(0.03594771 * width), int(0.96405229 * width))


@dataclass(frozen=True)
class Protocol:
    """Truth counts if it is in the crop and strictly within range; predictions are clamped."""

    name: str
    crop: Callable[[Size], Window]
    farthest: float
    nearest: float = 0.001
    pooled: bool = False  # one score over all pixels, not the mean of the images' scores


PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("kitti-eigen", garg_crop, farthest=80),
        Protocol("full", whole_frame, farthest=256),
    ]
}
_USUAL = {"kitti": "kitti-eigen"}  # by a sequence's source


def named_protocol(name: str, pooled: bool | None = None) -> Protocol:
    protocol = look_up(PROTOCOLS, name, "protocol")
    return protocol if pooled is None else replace(protocol, pooled=pooled)


def usual_protocol(frames: Frames) -> str:
    names = {_USUAL.get(sequence.info.source, "full") for sequence in frames.sequences}
    if len(names) != 1:
        raise DepthcueError(
            "These frames come from sources that are scored in different ways.",
            f"Name one with --protocol: {', '.join(PROTOCOLS)}.",
        )
    return names.pop()
