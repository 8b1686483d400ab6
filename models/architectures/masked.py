"""An encoder that learns to fill in hidden parts of the image and its cues."""

from torch import Tensor
from torch.nn import functional as F

from ..base import ChannelLayout, Normaliser, pad_to_multiple
from ..layers.encoders import PyramidArchitecture, PyramidEncoder
from ..layers.fusion import Fusion, zero_conv
from .presets import Preset

# Laid over the recipe of the model whose encoder it is. At full size, the optimiser is SimMIM's.
_UNSCORED: Preset = {"keep": "last", "snapshot_every": None}
PRESETS = {
    "small": _UNSCORED | {"batch_size": 8, "steps": 600},
    "large": _UNSCORED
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
    def __init__(self, settings: PyramidArchitecture, layout: ChannelLayout) -> None:
        super().__init__(sum(layout.values()))
        self.encoder = PyramidEncoder(settings, layout)
        self.fusion = Fusion(self.encoder.widths[-4:], _WIDTH)
        self.head = zero_conv(_WIDTH, sum(layout.values()))

    def forward(self, normalised: Tensor, hidden: Tensor) -> Tensor:
        """Its guess of every channel. Where `hidden` holds, it sees that channel's mean."""
        x = pad_to_multiple(normalised * ~hidden, 4)
        guess = self.head(self.fusion(self.encoder(x)[-4:])).float()
        whole = F.interpolate(guess, x.shape[2:], mode="bilinear")
        return whole[..., : normalised.shape[2], : normalised.shape[3]]
