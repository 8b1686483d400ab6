"""Which pixels count in a score, and how they are averaged."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ..core.arrays import Depth, Size
from ..core.errors import DepthcueError
from ..core.geometry import Window
from ..core.settings import look_up
from ..datasets import Frames
from ..datasets.protocols import nyu_window

KB_SIZE = 352, 1216


def kb_crop(size: Size) -> Window:
    """The KITTI benchmark's: at the bottom, in the middle. A smaller frame stays whole."""
    if size[0] < KB_SIZE[0] or size[1] < KB_SIZE[1]:
        return Window.whole(size)
    return Window(size[0] - KB_SIZE[0], (size[1] - KB_SIZE[1]) // 2, *KB_SIZE)


def garg_crop(size: Size) -> Window:
    height, width = size
    rows = 0.40810811 * height, 0.99189189 * height
    return Window.from_bounds(rows, (0.03594771 * width, 0.96405229 * width))


def bts_crop(size: Size) -> Window:
    """Garg's mask of the whole frame. In KITTI's frames, all of it lies in the benchmark's crop."""
    return garg_crop(size).intersection(kb_crop(size))


def eigen_kitti_crop(size: Size) -> Window:
    """Eigen's own mask for KITTI, which lies higher than Garg's."""
    height, width = size
    rows = 0.3324324 * height, 0.91351351 * height
    return Window.from_bounds(rows, (0.0359477 * width, 0.96405229 * width))


def eigen_crop(size: Size) -> Window:
    return nyu_window(size, rows=(45, 471), columns=(41, 601))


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
    is_metric: bool = True  # otherwise depth is in units of each frame's median
    shown: Callable[[Size], Window] | None = None  # what a network sees, if not the window

    def input_window(self, size: Size) -> Window:
        """The part of a frame of that size that a network is given."""
        return (self.shown or self.window)(size)

    def pad_prediction(self, depth: Depth, size: Size) -> Depth:
        """A prediction of what is `seen`, as one of the window or of the whole frame."""
        return self.shown(size).padded_to(size, depth) if self.shown else depth

    def scored_window(self, size: Size) -> Window:
        """The part of a frame of that size in which truth counts."""
        window = self.window(size)
        crop = self.crop(window[2:])
        return crop._replace(top=window.top + crop.top, left=window.left + crop.left)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("kitti-eigen", 80, garg_crop),
        Protocol("kitti-bts", 80, bts_crop, shown=kb_crop),
        Protocol("kitti-adabins", 80, garg_crop, window=kb_crop),
        Protocol("kitti-marigold", 80, eigen_kitti_crop, window=kb_crop, nearest=1e-5),
        Protocol("kitti-cropped", 80, window=kb_crop),
        Protocol("nyu", 10, eigen_crop),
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


def named_protocol(name: str, pooled: bool | None = None) -> Protocol:
    protocol = look_up(PROTOCOLS, name, "protocol")
    return protocol if pooled is None else replace(protocol, pooled=pooled)


def protocol_for(frames: Frames, name: str | None, pooled: bool | None = None) -> Protocol:
    """By default their usual one. Limits in metres do not apply to depth of unknown scale."""
    names = {name} if name else {sequence.info.protocol for sequence in frames.sequences}
    if len(names) != 1:
        raise DepthcueError(
            "These frames come from sources that are scored in different ways.",
            f"Name one with --protocol: {', '.join(PROTOCOLS)}.",
        )
    protocol = named_protocol(names.pop(), pooled)
    if frames.is_metric:
        return protocol
    return replace(protocol, is_metric=False, farthest=PROTOCOLS["full"].farthest, counts_sky=False)
