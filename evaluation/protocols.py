"""Which pixels count in a score, and how they are averaged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..core.arrays import Size
from ..core.errors import DepthcueError
from ..core.geometry import Window
from ..core.settings import look_up
from ..datasets import Frames

KB_SIZE = 352, 1216


def kb_crop(size: Size) -> Window:
    """The KITTI benchmark's: at the bottom, in the middle. A smaller frame stays whole."""
    if size[0] < KB_SIZE[0] or size[1] < KB_SIZE[1]:
        return Window.whole(size)
    return Window(size[0] - KB_SIZE[0], (size[1] - KB_SIZE[1]) // 2, *KB_SIZE)


def garg_crop(size: Size) -> Window:
    height, width = size
    rows = 0.40810811 * height, 0.99189189 * height
    return Window.between(rows, (0.03594771 * width, 0.96405229 * width))


def nyu_window(
    size: Size, rows: tuple[int, int] = (45, 471), columns: tuple[int, int] = (41, 601)
) -> Window:
    """Given at 640x480. By default, Eigen's crop."""
    top, bottom = (row * size[0] / 480 for row in rows)
    left, right = (column * size[1] / 640 for column in columns)
    return Window.between((top, bottom), (left, right))


def centre_square(size: Size) -> Window:
    side = min(size)
    return Window((size[0] - side) // 2, (size[1] - side) // 2, side, side)


@dataclass(frozen=True)
class Protocol:
    """Truth counts if it is in the crop and strictly within range; predictions are clamped."""

    name: str
    farthest: float
    crop: Callable[[Size], Window] = Window.whole
    window: Callable[[Size], Window] = Window.whole  # cut before the crop; a network sees no more
    resized: Size | None = None  # the window is scored at this size
    counts_sky: bool = False  # as lying at `farthest`
    pooled: bool = False  # one score over all pixels, not the mean of the images' scores
    nearest: float = 0.001


PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("kitti-eigen", 80, garg_crop),
        Protocol("kitti-adabins", 80, garg_crop, window=kb_crop),
        Protocol("nyu", 10, nyu_window),
        Protocol("thesis-kitti", 256, pooled=True),
        Protocol(
            "thesis-capture",
            256,
            window=centre_square,
            resized=(256, 256),
            counts_sky=True,
            pooled=True,
        ),
        Protocol("full", 10_000),
    ]
}
_USUAL = {"kitti": "kitti-eigen", "vkitti2": "kitti-eigen", "nyu": "nyu"}  # by a sequence's source


def named_protocol(name: str, pooled: bool | None = None) -> Protocol:
    protocol = look_up(PROTOCOLS, name, "protocol")
    return protocol if pooled is None else replace(protocol, pooled=pooled)


def usual_protocols(frames: Frames) -> set[str]:
    return {_USUAL.get(sequence.info.source, "full") for sequence in frames.sequences}


def usual_protocol(frames: Frames) -> str:
    if len(names := usual_protocols(frames)) != 1:
        raise DepthcueError(
            "These frames come from sources that are scored in different ways.",
            f"Name one with --protocol: {', '.join(PROTOCOLS)}.",
        )
    return names.pop()
