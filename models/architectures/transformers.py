"""Fine-tuning a pretrained depth model from transformers, such as Depth Anything V2."""

import json
import math
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.errors import DepthcueError
from ...core.pretrained import load_weights, using_transformers
from ...core.settings import setting
from ..base import (
    NEAREST,
    Architecture,
    ChannelLayout,
    DepthNetwork,
    DepthRange,
    Example,
    Prediction,
    pad_to_multiple,
)
from ..layers.encoders import first_convolution
from .presets import Preset

# Depth Anything V2's fine-tuning settings, except for its batch size of 32, which needs eight GPUs.
_DEPTH_ANYTHING: Preset = {
    "learning_rate": 5e-5,
    "encoder_rate": 0.1,
    "schedule": "poly",
    "weight_decay": 0.01,
    "crop_width": 518,
    "mirror": True,
}
PRESETS = {
    "kitti": _DEPTH_ANYTHING | {"batch_size": 4, "epochs": 20},
    "small": _DEPTH_ANYTHING | {"batch_size": 2, "steps": 200, "snapshot_every": 100},
}
_METRIC_FAMILIES = {"zoedepth", "glpn"}
_FITTED_FRAMES = 8
_FIX = "name a run, or a folder that holds a transformers depth model"


@dataclass(frozen=True)
class TransformersArchitecture(Architecture):
    """Stores the model's whole configuration, so that a fine-tuned run loads without a download."""

    name = "transformers"
    has_unused_parameters = True
    clamps_depth = False  # the model applies its own limit

    output: Literal["metres", "disparity"] = setting(
        "disparity", "What the pretrained model outputs: metres or disparity."
    )
    config: str = setting("", "The model's configuration as JSON. --from fills this in.")
    processor: str = setting(
        "", "The image processor's configuration as JSON. --from fills this in."
    )
    origin: str = field(default="", kw_only=True)  # the Hub name or folder of its weights

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        if not self.config:
            raise DepthcueError(
                "The model `transformers` fine-tunes a pretrained model, but none was named.",
                "Pass its Hub name or folder as --from MODEL.",
            )
        if "I" not in layout:
            raise DepthcueError(
                "A transformers model needs the image as an input.", "Add I to --inputs."
            )
        return TransformersNetwork(self, sum(layout.values()) - 3, depth)

    def get_encoder(self, body: Any) -> nn.Module | None:
        return getattr(body.network, "backbone", None) or body.network.base_model

    def load_pretrained(self, body: Any) -> tuple[Tensor, Tensor]:
        with using_transformers(self.origin, _FIX) as library:
            original = load_weights(library.AutoModelForDepthEstimation, self.origin)
        body.network.load_state_dict(original.state_dict())
        steps = json.loads(self.processor)
        scale = steps.get("rescale_factor", 1 / 255) if steps.get("do_rescale", True) else 1
        if not steps.get("do_normalize"):
            return torch.zeros(3), torch.ones(3) / scale
        return torch.tensor(steps["image_mean"]) / scale, torch.tensor(steps["image_std"]) / scale

    @property
    def preprocessing_overrides(self) -> dict[str, Any]:
        # A metric model ignores the camera, so a correction for it would change its predictions.
        return {"processor": self.processor} | ({"focal": None} if self.output == "metres" else {})

    @torch.no_grad()
    def initialise_from_data(self, network: DepthNetwork, examples: Iterable[Example]) -> None:
        """Initialise the scale and shift that turn relative disparity into inverse metres."""
        body: Any = network.eval().body
        fits = []
        for inputs, depth in islice(examples, _FITTED_FRAMES if self.output == "disparity" else 0):
            if (known := (depth > 0) & depth.isfinite()).sum() > 1:
                disparity = body.raw_output(network.prepare_inputs(inputs))[known].double()
                fits.append(
                    _fit_scale_and_shift(disparity, 1 / depth[known].double(), 1 / body.farthest)
                )
        if fits:
            body.log_fit.copy_(torch.tensor(fits).median(0).values.log())


def transformers_architecture(name: str) -> TransformersArchitecture:
    """Read a model's configuration by Hub name or folder, without loading its weights."""
    with using_transformers(name, _FIX) as library:
        config = depth_config(library, name)
        processor = library.AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    output: Any = "metres" if gives_metres(config) else "disparity"
    return TransformersArchitecture(
        output, config.to_json_string(False), processor.to_json_string(), origin=name
    )


def depth_config(transformers: Any, name: str) -> Any:
    """Load a depth model's configuration. Call this inside `using_transformers`."""
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if type(config) not in transformers.MODEL_FOR_DEPTH_ESTIMATION_MAPPING:
        raise ValueError(f"{config.model_type} is not a depth model.")
    return config


def gives_metres(config: Any) -> bool:
    """Whether a transformers configuration describes a metric model, and not a relative one."""
    says_so = getattr(config, "depth_estimation_type", None) == "metric"
    # DINOv2's NYU and KITTI heads (facebook/dpt-dinov2-*) are metric but do not declare it.
    backbone = getattr(getattr(config, "backbone_config", None), "model_type", None)
    is_dinov2_head = config.model_type == "dpt" and backbone == "dinov2" and config.add_projection
    return says_so or is_dinov2_head or config.model_type in _METRIC_FAMILIES


class TransformersNetwork(nn.Module):
    """Wraps a transformers model to output metres and to accept `cues` extra input channels."""

    def __init__(self, settings: TransformersArchitecture, cues: int, depth: DepthRange) -> None:
        super().__init__()
        with using_transformers("the run's transformers model", "upgrade transformers") as library:
            config = library.AutoConfig.for_model(
                **json.loads(settings.config, object_hook=_without_remote_code)
            )
            self.network = library.AutoModelForDepthEstimation.from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
        self.is_disparity, self.farthest = settings.output == "disparity", depth.maximum
        self.log_fit = nn.Parameter(torch.tensor([0, -math.log(depth.maximum)]), self.is_disparity)
        self._multiple = getattr(config, "patch_size", None) or 32
        first = first_convolution(self.network)[1]
        self.cue_entry = None
        if cues:  # added to the first layer's output, and zero at first
            shape = {name: getattr(first, name) for name in ("kernel_size", "stride", "padding")}
            self.cue_entry = nn.Conv2d(cues, first.out_channels, bias=False, **shape)
            nn.init.zeros_(self.cue_entry.weight)

    def forward(self, inputs: Tensor) -> Prediction:
        output = self.raw_output(inputs)
        if not self.is_disparity:
            return Prediction(output + (output < NEAREST) * (NEAREST - output).detach())
        scale, shift = self.log_fit.exp()
        return Prediction(1 / (scale * output.relu() + shift))

    def raw_output(self, inputs: Tensor) -> Tensor:
        """Return the model's own output, depth or disparity, as B x 1 x H x W."""
        x = pad_to_multiple(inputs, self._multiple, smallest=1)
        with ExitStack() as hooks:
            if self.cue_entry:
                added, first = self.cue_entry(x[:, 3:]), first_convolution(self.network)[1]
                hooks.enter_context(first.register_forward_hook(lambda _, __, out: out + added))
            output = self.network(x[:, :3]).predicted_depth[:, None].float()
        upsampled = F.interpolate(output, x.shape[2:], mode="bilinear")
        return upsampled[..., : inputs.shape[2], : inputs.shape[3]]


def _without_remote_code(config: dict[str, Any]) -> dict[str, Any]:
    """Drop the configuration entries that would make transformers download and run code."""
    return {k: v for k, v in config.items() if k != "auto_map" and "_implementation" not in k}


def _fit_scale_and_shift(
    disparity: Tensor, inverse_depth: Tensor, least_shift: float
) -> tuple[float, float]:
    """Fit a positive scale and shift that map `disparity` to `inverse_depth`."""
    spread, wanted = disparity - disparity.mean(), inverse_depth.mean().item()
    slope = (spread @ inverse_depth / (spread @ spread).clamp(min=1e-30)).item()
    typical = disparity.mean().item() or 1
    # Clamp the fit, so that both the scale and the shift contribute to the mean inverse depth.
    share = min(max(slope * typical / wanted, 0.1), max(1 - least_shift / wanted, 0.1))
    return share * wanted / typical, (1 - share) * wanted
