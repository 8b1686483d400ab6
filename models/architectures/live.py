"""Live cues: one small network that predicts R, F and O from the image in a single pass."""

from dataclasses import dataclass
from typing import Annotated, Self, cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.arrays import Size
from ...core.devices import IMAGENET_MEAN, IMAGENET_STD
from ...core.settings import setting
from ...cues.objects.object_sizes import FamiliarSize
from ...cues.objects.overlap import Overlap
from ...cues.relative_size import RelativeSize
from ..base import Normaliser, pad_to_multiple, split_channels
from ..layers.encoders import PyramidArchitecture, PyramidEncoder
from ..layers.fusion import Fusion, zero_conv
from .presets import SMALL

_SMALL = SMALL | {"batch_size": 8, "steps": 1000, "height": 96, "keep": "last", "brightness": 0.2}
_LARGE = {"batch_size": 32, "steps": 30_000, "height": 256, "crop_width": 512, "weight_decay": 0.01}
PRESETS = {"small": _SMALL, "large": _SMALL | _LARGE}
LIVE_LAYOUT = {cue.letter: cue.channels for cue in (RelativeSize, FamiliarSize, Overlap)}
STRIDE = 4  # of the network's output


@dataclass(frozen=True)
class Live(PyramidArchitecture):
    """The settings of the live-cue network."""

    name = "live"

    width: Annotated[int, Field(ge=8, le=512)] = setting(48, "The decoder's width in channels.")
    truth: bool = setting(
        True,
        "Where a capture has recorded objects, learn F and O from them instead of from a "
        "segmenter.",
    )


class LiveNetwork(Normaliser):
    """Predicts R, F and O. It is trained on frames with `height` rows, and expects that scale."""

    def __init__(self, settings: Live, height: int) -> None:
        super().__init__(channels=3)
        self.settings, self.height = settings, height
        self.set_statistics(*255 * torch.tensor([IMAGENET_MEAN, IMAGENET_STD]))
        self.encoder = PyramidEncoder(settings, {"I": 3})
        self.fusion = Fusion(self.encoder.widths[-4:], settings.width)
        self.head = zero_conv(settings.width, sum(LIVE_LAYOUT.values()))

    def forward(self, image: Tensor) -> Tensor:
        """Map B x 3 x H x W (0 to 255) to B x 36 x H/4 x W/4: R, then log(1 + x) of F and O."""
        x = pad_to_multiple(self.normalise(image), STRIDE)
        output: Tensor = self.head(self.fusion(self.encoder(x)[-4:]))
        rows, columns = ((side + STRIDE - 1) // STRIDE for side in image.shape[2:])
        return output[..., :rows, :columns].float()


class LiveCues(nn.Module):
    """A frozen `LiveNetwork` inside a depth network, which outputs the cues named by `letters`.

    Its inputs are frames, or crops of frames, that have been resized to `frame_height` rows.
    """

    def __init__(self, network: LiveNetwork, letters: str, frame_height: int) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)
        self.layout = {letter: n for letter, n in LIVE_LAYOUT.items() if letter in letters}
        self._frame_height = frame_height

    def train(self, mode: bool = True) -> Self:
        return self  # batch normalisation stays frozen

    def forward(self, image: Tensor) -> Tensor:
        """Map B x 3 x H x W (0 to 255) to B x C x H x W, in the same units as the stored cues."""
        height = self.network.height
        rows, columns = (
            STRIDE
            * cast(
                int, torch.sym_max(1, _divide_and_round(n * height, STRIDE * self._frame_height))
            )
            for n in image.shape[2:]
        )
        maps = decode_live_cues(self.network(rescaled(image, (rows, columns))))
        wanted = torch.cat([maps[letter] for letter in self.layout], 1)
        return F.interpolate(wanted, image.shape[2:], mode="bilinear")


def decode_live_cues(output: Tensor) -> dict[str, Tensor]:
    """Split the network's output by letter, and undo the logarithm of F and O."""
    maps = split_channels(output, LIVE_LAYOUT)
    return {k: x if k == "R" else x.relu().exp() - 1 for k, x in maps.items()}


def rescaled(image: Tensor, size: Size) -> Tensor:
    """Resize B x C x H x W bilinearly, with antialiasing."""
    # Antialiasing has no effect when upsampling, so an exported graph always uses it.
    is_smoothed = torch.compiler.is_exporting() or size[0] < image.shape[2]
    return F.interpolate(image, size, mode="bilinear", antialias=is_smoothed)


def _divide_and_round(numerator: int, denominator: int) -> int:
    """Compute `round(numerator / denominator)` in integer arithmetic, which can be exported."""
    is_odd = numerator // denominator % 2
    return (2 * numerator + denominator - 1 + is_odd) // (2 * denominator)
