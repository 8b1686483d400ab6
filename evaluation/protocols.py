"""Benchmark protocols: which pixels are scored, and how their errors are averaged."""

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
    """The KITTI benchmark crop: 352 x 1216 at the bottom centre. Smaller frames are not cropped."""
    if size[0] < KB_SIZE[0] or size[1] < KB_SIZE[1]:
        return Window.whole(size)
    return Window(size[0] - KB_SIZE[0], (size[1] - KB_SIZE[1]) // 2, *KB_SIZE)


def garg_crop(size: Size) -> Window:
    """The evaluation mask of Garg et al. (2016) for KITTI."""
    height, width = size
    rows = 0.40810811 * height, 0.99189189 * height
    return Window.from_bounds(rows, (0.03594771 * width, 0.96405229 * width))


def bts_crop(size: Size) -> Window:
    """Garg's mask, computed on the whole frame and limited to the KITTI benchmark crop."""
    return garg_crop(size).intersection(kb_crop(size))


def eigen_kitti_crop(size: Size) -> Window:
    """Eigen's own mask for KITTI, which lies higher than Garg's."""
    height, width = size
    rows = 0.3324324 * height, 0.91351351 * height
    return Window.from_bounds(rows, (0.0359477 * width, 0.96405229 * width))


def eigen_crop(size: Size) -> Window:
    """Eigen's evaluation mask for NYU."""
    return nyu_window(size, rows=(45, 471), columns=(41, 601))


def centre_square(size: Size) -> Window:
    """Return the largest centred square in a frame of this (height, width)."""
    side = min(size)
    return Window((size[0] - side) // 2, (size[1] - side) // 2, side, side)


@dataclass(frozen=True)
class Protocol:
    """The rules of one benchmark. Sizes are (height, width), and depths are in metres.

    A pixel is scored if it lies inside `crop` and its ground truth is strictly between `nearest`
    and `farthest`. Predictions are clamped to that range.
    """

    name: str
    farthest: float
    crop: Callable[[Size], Window] = Window.whole
    # Applied before `crop`. The network sees only this part of the frame.
    window: Callable[[Size], Window] = Window.whole
    resized: Size | None = None  # the window is scored at this size
    counts_sky: bool = False  # score sky pixels as if they were at `farthest`
    pooled: bool = False  # one score over all pixels, not the mean of the images' scores
    nearest: float = 0.001
    is_metric: bool = True  # otherwise depth is in units of each frame's median
    input_crop: Callable[[Size], Window] | None = None  # the network's input, if not `window`

    def input_window(self, size: Size) -> Window:
        """Return the part of a frame that the network sees."""
        return (self.input_crop or self.window)(size)

    def pad_prediction(self, depth: Depth, size: Size) -> Depth:
        """Pad a prediction for `input_crop` back to the frame's size, if the protocol has one."""
        return self.input_crop(size).padded_to(size, depth) if self.input_crop else depth

    def scored_window(self, size: Size) -> Window:
        """Return the part of a frame that is scored, in the frame's coordinates."""
        window = self.window(size)
        crop = self.crop(window[2:])
        return crop._replace(top=window.top + crop.top, left=window.left + crop.left)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in [
        Protocol("kitti-eigen", 80, garg_crop),
        Protocol("kitti-bts", 80, bts_crop, input_crop=kb_crop),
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
    """Look up a protocol by name. `pooled` overrides its way of averaging."""
    protocol = look_up(PROTOCOLS, name, "protocol")
    return protocol if pooled is None else replace(protocol, pooled=pooled)


def protocol_for(frames: Frames, name: str | None, pooled: bool | None = None) -> Protocol:
    """Return the named protocol, or by default the one that the frames were imported with.

    If the frames' depth has an unknown scale, the protocol's limits in metres are lifted.
    """
    names = {name} if name else {sequence.info.protocol for sequence in frames.sequences}
    if len(names) != 1:
        raise DepthcueError(
            "These frames come from sources with different scoring protocols: "
            f"{', '.join(sorted(names))}.",
            f"Choose one with --protocol: {', '.join(PROTOCOLS)}.",
        )
    protocol = named_protocol(names.pop(), pooled)
    if frames.is_metric:
        return protocol
    return replace(protocol, is_metric=False, farthest=PROTOCOLS["full"].farthest, counts_sky=False)
