"""Encoders from timm, adapted to take cue channels beside the image."""

from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from ...core.errors import DepthcueError, first_line
from ...core.files import require_file
from ...core.settings import newer_setting, setting
from ..architectures.presets import RESNET
from ..base import Architecture, ChannelLayout
from .small_maps import use_small_map_convs
from .swin import pad_before_shifting

STRIDES = (2, 4, 8, 16, 32)
# The layers whose outputs the papers use for these families, which differ from timm's choice.
_FEATURE_LAYERS = {
    "densenet": [
        f"features.{n}" for n in ("norm0", "pool0", "transition1", "transition2", "norm5")
    ],
    "efficientnet_b": ["blocks.0", "blocks.1", "blocks.2", "blocks.4", "conv_head"],
}


@dataclass(frozen=True)
class EncoderArchitecture(Architecture):
    """The settings shared by all architectures with a timm encoder."""

    encoder: str = setting(RESNET, "The encoder, as the name of a timm model.")
    pretrained: bool = setting(True, "Start from the encoder's pretrained weights.")
    weights: str | None = setting(
        None, "A local file with the encoder's pretrained weights, instead of a download."
    )
    # The thesis repeats the RGB weights, and Auty and Mikolajczyk use random ones.
    first_layer: Literal["zero", "repeat", "random"] = setting(
        "zero",
        "How the first layer's weights for cue channels are initialised: zero, repeat "
        "(copies of the RGB weights) or random.",
    )
    drop_path: Annotated[float, Field(ge=0, lt=1)] = setting(
        0, "The encoder's stochastic depth rate."
    )

    def load_pretrained(self, body: Any) -> tuple[Tensor, Tensor] | None:
        return body.encoder.load_pretrained() if self.pretrained else None


@dataclass(frozen=True)
class PyramidArchitecture(EncoderArchitecture):
    """The settings shared by architectures whose encoder outputs a feature pyramid."""

    swin_pads_first: bool = newer_setting(
        True,
        "Make a Swin encoder pad before shifting its windows, as the original code does.",
        before=False,
    )


class Encoder(nn.Module):
    """The base class of encoders. `widths` lists the channels of their outputs, finest first."""

    widths: list[int]

    def __init__(self, settings: EncoderArchitecture, layout: ChannelLayout) -> None:
        super().__init__()
        self.settings, self._has_image = settings, "I" in layout
        self.network = self._create(sum(layout.values()), pretrained=False)

    @torch.no_grad()
    def load_pretrained(self) -> tuple[Tensor, Tensor]:
        """Load pretrained weights, and return the RGB mean and deviation (0 to 255) for them."""
        original = self._create(3, pretrained=True)
        if self.settings.weights:
            self._require_all_loaded(original)
        name, first = first_convolution(self.network)
        tensors, initial = original.state_dict(), first.weight.clone()
        rgb = tensors[f"{name}.weight"]
        if self.settings.first_layer == "repeat":
            initial = rgb[:, torch.arange(initial.shape[1]) % 3]
        elif self._has_image:  # without one, zeros would leave the encoder nothing to see
            initial *= self.settings.first_layer == "random"
            initial[:, :3] = rgb
        self.network.load_state_dict(tensors | {f"{name}.weight": initial})
        mean, deviation = (torch.tensor(original.pretrained_cfg[k]) * 255 for k in ("mean", "std"))
        return mean, deviation

    def _require_all_loaded(self, loaded: nn.Module) -> None:
        """Detect weights that timm left random because the file lacks them, by loading it twice."""
        with torch.random.fork_rng(devices=[]):
            again = dict(self._create(3, pretrained=True).named_parameters())
        if missing := [k for k, each in loaded.named_parameters() if not each.equal(again[k])]:
            raise _weights_mismatch(self.settings, f"it lacks {missing[0]}.")

    def _create(self, channels: int, pretrained: bool) -> Any:
        raise NotImplementedError


def from_timm(
    settings: EncoderArchitecture, channels: int, pretrained: bool, **options: Any
) -> Any:
    """Create the timm model that the settings name, with `channels` input channels."""
    import timm

    name = settings.encoder.removeprefix("timm/")
    if not timm.is_model(name):
        raise unsuitable_encoder(settings, "timm has no model of that name")
    if settings.drop_path:
        options["drop_path_rate"] = settings.drop_path
    if pretrained and settings.weights:
        require_file(Path(settings.weights))
        options["pretrained_cfg_overlay"] = {"file": settings.weights}
    try:
        return timm.create_model(name, pretrained, in_chans=channels, **options)
    except Exception as error:  # the exception type depends on the network and the file format
        if not pretrained:
            raise unsuitable_encoder(settings, first_line(error)) from None
        if settings.weights:
            raise _weights_mismatch(settings, shorten(str(error), 200)) from None
        raise DepthcueError(
            f"Cannot load the pretrained weights of {name}: {first_line(error)}",
            "Check the connection to huggingface.co, pass a local file with --set weights=FILE, "
            "or choose another encoder with --set encoder=NAME.",
        ) from None


def _weights_mismatch(settings: EncoderArchitecture, why: str) -> DepthcueError:
    return DepthcueError(
        f"{settings.weights} cannot be read, or its keys do not fit {settings.encoder}: {why}",
        f"Use a file with the weights of {settings.encoder}, or name the network that this file "
        "belongs to with --set encoder=NAME.",
    )


def unsuitable_encoder(settings: EncoderArchitecture, why: str) -> DepthcueError:
    """Return the error for an encoder that the architecture cannot use."""
    return DepthcueError(
        f"{settings.encoder} cannot be the encoder: {why}.",
        "Choose a timm model with --set encoder=NAME. dino and dpt need a plain ViT such as "
        "DINOv2. The others need a ResNet, DenseNet, EfficientNet, ConvNeXt, Swin or similar.",
    )


class PyramidEncoder(Encoder):
    """Maps B x C x H x W inputs to one feature map for each of `STRIDES`.

    If the network has no features at stride 2, that map has zero channels.
    """

    def __init__(self, settings: PyramidArchitecture, layout: ChannelLayout) -> None:
        super().__init__(settings, layout)
        if settings.swin_pads_first:
            pad_before_shifting(self.network)
        use_small_map_convs(self.network)
        self._is_channels_last = "swin" in settings.encoder
        self._is_channels_last |= str(getattr(self.network, "output_fmt", "")).endswith("NHWC")
        try:
            with torch.no_grad():
                maps = self.eval()(torch.zeros(1, sum(layout.values()), 96, 96))
            is_pyramid = [96 // each.shape[2] for each in maps] == list(STRIDES)
        except RuntimeError, AssertionError:
            is_pyramid = False
        if not is_pyramid:
            raise unsuitable_encoder(
                self.settings,
                "it does not output feature maps at strides 4 to 32 for arbitrary image sizes",
            )
        self.widths = [each.shape[1] for each in maps]
        self.train()

    def forward(self, inputs: Tensor) -> list[Tensor]:
        maps: list[Tensor] = self.network(inputs)
        if self._is_channels_last:
            maps = [each.permute(0, 3, 1, 2) for each in maps]
        return maps if len(maps) > 4 else [inputs[:, :0, ::2, ::2], *maps]

    def _create(self, channels: int, pretrained: bool) -> Any:
        from timm.models import FeatureListNet

        name, options = self.settings.encoder, dict[str, Any]()
        if name.removeprefix("timm/").startswith("swin"):
            options = {"strict_img_size": False, "always_partition": True}
        layers = next(
            (layers for family, layers in _FEATURE_LAYERS.items() if family in name), None
        )
        if layers is None:
            return from_timm(self.settings, channels, pretrained, features_only=True, **options)
        whole = from_timm(self.settings, channels, pretrained)
        whole.feature_info = [
            {"module": module, "reduction": stride, "num_chs": 1}  # we measure the widths
            for module, stride in zip(layers, STRIDES, strict=True)
        ]
        network: Any = FeatureListNet(whole, flatten_sequential=True)
        network.pretrained_cfg = whole.pretrained_cfg
        return network


def first_convolution(network: nn.Module) -> tuple[str, nn.Conv2d]:
    """Return the name and the module of the network's first `Conv2d`."""
    return next(
        (name, each) for name, each in network.named_modules() if isinstance(each, nn.Conv2d)
    )
