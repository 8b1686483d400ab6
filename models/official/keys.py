"""Our state-dict keys in the official checkpoints, and the settings that their tensors imply."""

import re
from collections.abc import Mapping

from torch import Tensor

from ..architectures.adabins import AdaBins
from ..architectures.bts import Bts

type Tensors = Mapping[str, Tensor]

BTS_ENCODER, ADABINS_ENCODER = "encoder.base_model.", "encoder.original_model."
# Layers that the official files contain but the networks never use.
UNUSED = BTS_ENCODER + "fc.", ADABINS_ENCODER + "bn2.", ADABINS_ENCODER + "classifier."

_EFFICIENTNETS = {16: "b0", 23: "b1", 39: "b5"}  # by their number of blocks
_BINS, _PATCHES = "adaptive_bins_layer.", "adaptive_bins_layer.patch_transformer."
_OLDER_NAMES = {
    f"{_BINS}embedding_conv.": f"{_BINS}conv3x3.",
    f"{_PATCHES}embedding_encoder.": f"{_PATCHES}embedding_convPxP.",
}

# BTS numbers its decoder's levels from 1 at full size, where we give their stride.
_LEVELS = {16: 5, 8: 4, 4: 3, 2: 2, 1: 1}
_BTS_DECODER = {
    **{f"up{stride}.1.0": f"upconv{level}.conv" for stride, level in _LEVELS.items()},
    **{f"up{stride}.2": f"bn{level}" for stride, level in _LEVELS.items()},
    **{f"join{stride}.0": f"conv{level}.0" for stride, level in _LEVELS.items() if stride != 8},
    "join8.0.0": "conv4.0",
    "join8.1": "bn4_2",
    **{
        f"atrous.{k}.{ours}": f"daspp_{rate}.atrous_conv.{official}"
        for k, rate in enumerate((3, 6, 12, 18, 24))
        for ours, official in [
            (0, "first_bn"),
            *((n + 1, f"aconv_sequence.{n}") for n in (1, 2, 4)),
        ]
    },
    "gather8.0": "daspp_conv.0",
    "head": "get_depth.0",
}
# Our key prefixes, and the official ones that replace them.
_ADABINS = {
    "encoder.network.blocks_": f"{ADABINS_ENCODER}blocks.",
    "encoder.network.": ADABINS_ENCODER,
    "decoder.bottom.": "decoder.conv2.",
    **{f"decoder.blocks.{k}.": f"decoder.up{k + 1}._net." for k in range(4)},
    "decoder.head.": "decoder.conv3.",
    "bins.embed.": f"{_PATCHES}embedding_convPxP.",
    "bins.positions": f"{_PATCHES}positional_encodings",
    "bins.transformer.": f"{_PATCHES}transformer_encoder.layers.",
    "bins.widths.": f"{_BINS}regressor.",
    "bins.pixels.": f"{_BINS}conv3x3.",
    "bins.to_bins.": "conv_out.0.",
}


def current_name(key: str) -> str:
    """Remove the DataParallel prefix, and update keys that the authors later renamed."""
    return _replace_prefix(key.removeprefix("module."), _OLDER_NAMES)


def bts_settings(official: Tensors) -> Bts:
    """Infer the settings. The depth in an encoder's name counts all layers except shortcuts."""
    encoder = {key: each for key, each in official.items() if key.startswith(BTS_ENCODER)}
    layers = 1 + sum(each.ndim == 4 and "downsample" not in key for key, each in encoder.items())
    name = f"densenet{layers}"
    if f"{BTS_ENCODER}conv0.weight" not in encoder:
        channels, in_a_group = encoder[f"{BTS_ENCODER}layer1.0.conv2.weight"].shape[:2]
        groups = channels // in_a_group
        name = f"resnet{layers}" if groups == 1 else f"resnext{layers}_{groups}x{in_a_group}d"
    width = len(official["decoder.upconv5.conv.weight"])
    return Bts(name, pretrained=False, width=width, original_decoder=True)


def adabins_settings(official: Tensors) -> AdaBins:
    """Infer the settings from the shapes of the tensors."""
    blocks = sum(key.endswith("conv_dw.weight") for key in official)
    return AdaBins(
        f"tf_efficientnet_{_EFFICIENTNETS[blocks]}.ap_in1k",
        pretrained=False,
        width=len(official["decoder.conv2.weight"]),
        embedding=len(official["decoder.conv3.weight"]),
        patch=official[f"{_PATCHES}embedding_convPxP.weight"].shape[-1],
        bins=len(official["conv_out.0.weight"]),
        original_decoder=True,
    )


def bts_name(key: str, ours: Tensor) -> str:
    """Return the official key for one of our tensors."""
    if key.startswith("encoder."):
        return BTS_ENCODER + key.removeprefix("encoder.network.").removeprefix("features_")
    layer, _, part = key.removeprefix("decoder.").rpartition(".")
    if chain := re.match(r"(?:planes|direct)(\d)", layer):
        outputs, inputs = ours.shape[:2]
        step = {1: "final.0", 3: "plane_params"}.get(outputs, f"inter_{inputs}_{outputs}.0")
        return f"decoder.reduc{chain[1]}x{chain[1]}.reduc.{step}.{part}"
    return f"decoder.{_BTS_DECODER[layer]}.{part}"


def adabins_name(key: str, ours: Tensor) -> str:
    """Return the official key for one of our tensors."""
    return _replace_prefix(key, _ADABINS)


def _replace_prefix(key: str, prefixes: Mapping[str, str]) -> str:
    return next(
        (new + key[len(old) :] for old, new in prefixes.items() if key.startswith(old)), key
    )
