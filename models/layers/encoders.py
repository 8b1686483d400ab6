"""Encoders from timm that take the image and any cues."""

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
from .swin import pad_before_shifting

STRIDES = (2, 4, 8, 16, 32)
# Where the papers tap these families, which is not where timm does.
_TAPS = {
    "densenet": [
        f"features.{n}" for n in ("norm0", "pool0", "transition1", "transition2", "norm5")
    ],
    "efficientnet_b": ["blocks.0", "blocks.1", "blocks.2", "blocks.4", "conv_head"],
}


@dataclass(frozen=True)
class EncoderArchitecture(Architecture):
    encoder: str = setting(RESNET, "The name of a timm model.")
    pretrained: bool = setting(True, "Start from the encoder's published weights.")
    weights: str | None = setting(None, "A file that holds those weights, in place of the hub.")
    # The thesis repeats the first layer's weights, and Auty's are random.
    first_layer: Literal["zero", "repeat", "random"] = setting(
        "zero", "How cues start in a pretrained first layer: zero, repeat or random."
    )
    drop_path: Annotated[float, Field(ge=0, lt=1)] = setting(0, "The encoder's stochastic depth.")

    def load_pretrained(self, body: Any) -> tuple[Tensor, Tensor] | None:
        return body.encoder.load_pretrained() if self.pretrained else None


@dataclass(frozen=True)
class PyramidArchitecture(EncoderArchitecture):
    swin_pads_first: bool = newer_setting(
        True, "A Swin pads its maps before it shifts them, as the original does.", before=False
    )


class Encoder(nn.Module):
    """Gives maps from fine to coarse, with `widths` channels."""

    widths: list[int]

    def __init__(self, settings: EncoderArchitecture, layout: ChannelLayout) -> None:
        super().__init__()
        self.settings, self._has_image = settings, "I" in layout
        self.network = self._create(sum(layout.values()), pretrained=False)

    @torch.no_grad()
    def load_pretrained(self) -> tuple[Tensor, Tensor]:
        """Returns the mean and deviation, from 0 to 255, by which it expects images normalised."""
        original = self._create(3, pretrained=True)
        if self.settings.weights:
            self._require_all_loaded(original)
        name, first = first_convolution(self.network)
        tensors, start = original.state_dict(), first.weight.clone()
        rgb = tensors[f"{name}.weight"]
        if self.settings.first_layer == "repeat":
            start = rgb[:, torch.arange(start.shape[1]) % 3]
        elif self._has_image:  # without one, zeros would leave the encoder nothing to see
            start *= self.settings.first_layer == "random"
            start[:, :3] = rgb
        self.network.load_state_dict(tensors | {f"{name}.weight": start})
        mean, deviation = (torch.tensor(original.pretrained_cfg[k]) * 255 for k in ("mean", "std"))
        return mean, deviation

    def _require_all_loaded(self, loaded: nn.Module) -> None:
        """timm may leave random what a file lacks. Those weights differ when it is loaded again."""
        with torch.random.fork_rng(devices=[]):
            again = dict(self._create(3, pretrained=True).named_parameters())
        if random := [k for k, each in loaded.named_parameters() if not each.equal(again[k])]:
            raise _unfit_file(self.settings, f"it lacks {random[0]}.")

    def _create(self, channels: int, pretrained: bool) -> Any:
        raise NotImplementedError


def from_timm(
    settings: EncoderArchitecture, channels: int, pretrained: bool, **options: Any
) -> Any:
    import timm

    name = settings.encoder.removeprefix("timm/")
    if not timm.is_model(name):
        raise unsuitable(settings, "timm has no model of that name")
    if settings.drop_path:
        options["drop_path_rate"] = settings.drop_path
    if pretrained and settings.weights:
        require_file(Path(settings.weights))
        options["pretrained_cfg_overlay"] = {"file": settings.weights}
    try:
        return timm.create_model(name, pretrained, in_chans=channels, **options)
    except Exception as error:  # each family of networks, and each kind of file, has its own
        if not pretrained:
            raise unsuitable(settings, first_line(error)) from None
        if settings.weights:
            raise _unfit_file(settings, shorten(str(error), 200)) from None
        raise DepthcueError(
            f"Cannot load the pretrained weights of {name}: {first_line(error)}",
            "Check the connection to huggingface.co, give them as a file (--set weights=FILE), "
            "or choose another encoder (--set encoder=NAME).",
        ) from None


def _unfit_file(settings: EncoderArchitecture, why: str) -> DepthcueError:
    return DepthcueError(
        f"{settings.weights} cannot be read, or its keys do not fit {settings.encoder}: {why}",
        "Give the weights of that network, or name theirs with --set encoder=NAME.",
    )


def unsuitable(settings: EncoderArchitecture, why: str) -> DepthcueError:
    return DepthcueError(
        f"{settings.encoder} cannot be the encoder: {why}.",
        "From timm, choose a plain ViT such as DINOv2 for dino and dpt, and a ResNet, DenseNet, "
        "EfficientNet, ConvNeXt, Swin or the like for the others.",
    )


class PyramidEncoder(Encoder):
    """Gives a map for each of STRIDES. One that starts at stride 4 gives no channels at 2."""

    def __init__(self, settings: PyramidArchitecture, layout: ChannelLayout) -> None:
        super().__init__(settings, layout)
        if settings.swin_pads_first:
            pad_before_shifting(self.network)
        self._is_channels_last = "swin" in settings.encoder
        self._is_channels_last |= str(getattr(self.network, "output_fmt", "")).endswith("NHWC")
        try:
            with torch.no_grad():
                maps = self.eval()(torch.zeros(1, sum(layout.values()), 96, 96))
            is_pyramid = [96 // each.shape[2] for each in maps] == list(STRIDES)
        except RuntimeError, AssertionError:
            is_pyramid = False
        if not is_pyramid:
            raise unsuitable(self.settings, "it has no maps at strides 4 to 32 for any image size")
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
        taps = next((taps for family, taps in _TAPS.items() if family in name), None)
        if taps is None:
            return from_timm(self.settings, channels, pretrained, features_only=True, **options)
        whole = from_timm(self.settings, channels, pretrained)
        whole.feature_info = [
            {"module": module, "reduction": stride, "num_chs": 1}  # we measure the widths
            for module, stride in zip(taps, STRIDES, strict=True)
        ]
        network: Any = FeatureListNet(whole, flatten_sequential=True)
        network.pretrained_cfg = whole.pretrained_cfg
        return network


def first_convolution(network: nn.Module) -> tuple[str, nn.Conv2d]:
    return next(
        (name, each) for name, each in network.named_modules() if isinstance(each, nn.Conv2d)
    )
