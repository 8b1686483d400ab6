"""The network for masked pretraining, which reconstructs hidden parts of the image and its cues."""

from torch import Tensor
from torch.nn import functional as F

from ..base import ChannelLayout, Normaliser, pad_to_multiple
from ..layers.encoders import PyramidArchitecture, PyramidEncoder
from ..layers.fusion import Fusion, zero_conv
from .presets import Preset

# These override the recipe of the model that the encoder is for. "large" uses SimMIM's optimiser.
_NO_VALIDATION: Preset = {"keep": "last", "snapshot_every": None}
PRESETS = {
    "small": _NO_VALIDATION | {"batch_size": 8, "steps": 600},
    "large": _NO_VALIDATION
    | {
        "learning_rate": 2e-4,
        "encoder_rate": 1,
        "epsilon": 1e-8,
        "schedule": "cosine",
        "weight_decay": 0.05,
        "decayed": "not-norms",
        "clip": 5,
        "frozen_norms": None,
        "epochs": 100,
    },
}
_WIDTH = 48  # a light decoder leaves the work to the encoder


class MaskedNetwork(Normaliser):
    """A pyramid encoder with a light decoder that reconstructs every input channel."""

    def __init__(self, settings: PyramidArchitecture, layout: ChannelLayout) -> None:
        super().__init__(sum(layout.values()))
        self.encoder = PyramidEncoder(settings, layout)
        self.fusion = Fusion(self.encoder.widths[-4:], _WIDTH)
        self.head = zero_conv(_WIDTH, sum(layout.values()))

    def forward(self, normalised: Tensor, hidden: Tensor) -> Tensor:
        """Reconstruct B x C x H x W inputs, of which the network sees 0 where `hidden` is True."""
        x = pad_to_multiple(normalised * ~hidden, 4)
        reconstruction = self.head(self.fusion(self.encoder(x)[-4:])).float()
        upsampled = F.interpolate(reconstruction, x.shape[2:], mode="bilinear")
        return upsampled[..., : normalised.shape[2], : normalised.shape[3]]
