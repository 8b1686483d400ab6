"""The base classes of all depth networks.

An `Architecture` holds a network's settings and builds it. `DepthNetwork` wraps the result with
input normalisation, calibration and the correction for focal length.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

if TYPE_CHECKING:
    from .architectures.live import LiveCues
    from .layers.vit import PartlyFrozenVit

# In standard deviations. A wall that is taken for an aeroplane puts F 75 of them from its mean, and
# a network that has never seen such values can answer with depth that is wrong many times over.
_CUE_LIMIT, _IMAGE_LIMIT = 10.0, 1e9

ChannelLayout = dict[str, int]  # the number of channels of each input letter, in order
LossTerms = dict[str, Tensor]  # the scalar terms of a loss, by name

NEAREST = 1 / 256  # metres; a prediction of 0 would read as "no measurement"
_SMALLEST_SIDE = 64  # so that batch normalisation has more than one value at stride 32


@dataclass(frozen=True)
class DepthRange:
    """The mean and maximum depth of the training frames, in metres for the reference camera."""

    mean: float
    maximum: float
    is_metric: bool = True  # otherwise the network predicts relative depth
    built_for: float | None = None  # the maximum before fine-tuning or calibration changed it
    # Set by calibration: depth = factor * output ** power.
    factor: float = 1
    power: float = 1

    def calibrated(self, factor: float, power: float) -> DepthRange:
        """Return the range after a further calibration, `factor * depth ** power`."""
        return DepthRange(
            mean=self.mean,
            maximum=factor * self.maximum**power,
            built_for=self.built_for or self.maximum,
            factor=factor * self.factor**power,
            power=power * self.power,
        )


class Prediction(NamedTuple):
    """A network's output. `depth` is B x 1 x H x W in float32 metres; the rest is for losses."""

    depth: Tensor
    intermediate: tuple[Tensor, ...] = ()  # depth after intermediate layers
    centres: Tensor | None = None  # B x bins: the bin centres in metres
    scene_logits: tuple[Tensor, ...] = ()
    sky: Tensor | None = None  # B x 1 x H x W logits; with them, no depth is learned in the sky

    def map_depth(self, transform: Callable[[Tensor], Tensor]) -> Prediction:
        """Apply a function to every depth in the prediction, including the bin centres."""
        centres = None if self.centres is None else transform(self.centres)
        intermediate = tuple(map(transform, self.intermediate))
        return self._replace(
            depth=transform(self.depth), intermediate=intermediate, centres=centres
        )

    def scaled(self, factors: Tensor) -> Prediction:
        """Multiply each image's depth by its factor. `factors` has B values."""
        return self.map_depth(lambda depth: depth * factors.view(-1, *[1] * (depth.ndim - 1)))


class Target(NamedTuple):
    """The ground truth that a loss receives. Maps are B x C x H x W."""

    depth: Tensor  # metres; 0 where nothing was measured, and infinite in the sky
    valid: Tensor
    farthest: Tensor  # B x 1 x 1 x 1: the end of the depth range
    image: Tensor  # 0 to 255
    scenes: Sequence[str]
    all_reduce: Callable[[Tensor], Tensor]  # sums a tensor over the processes that share a batch

    def within_range(self, predicted: Tensor) -> tuple[Tensor, Tensor]:
        """Return the predicted and true depth, clamped to the depth range.

        The prediction is clamped only where the truth is beyond the range, such as in the sky.
        Elsewhere, a prediction that is too far must still get a gradient.
        """
        is_far = self.depth >= self.farthest
        at_least = torch.where(is_far, predicted.clamp(max=self.farthest), predicted)
        return at_least, self.depth.clamp(max=self.farthest)


class Example(NamedTuple):
    """One training frame: its inputs, and its depth scaled to the reference camera."""

    inputs: Tensor
    depth: Tensor


# A term with its own network, such as a discriminator, also returns that network's loss.
type LossTerm = Callable[[Prediction, Target], Tensor | tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Architecture:
    """The settings of a network, and the hooks through which training and prediction use it.

    A subclass declares its settings as dataclass fields, which are saved with each run, and
    implements `build`.
    """

    name: ClassVar[str]
    has_unused_parameters: ClassVar[bool] = False  # True for third-party code; passed on to DDP
    clamps_depth: ClassVar[bool] = True  # clamp predictions to the training range
    predicts_sky: ClassVar[bool] = False  # it outputs a sky map, which the loss "sky" trains
    exports_any_size: ClassVar[bool] = False  # otherwise its ONNX graph has a fixed image size

    def resolved(self) -> Self:
        """Return a copy with its derived settings filled in. This is called before training."""
        return self

    @property
    def preprocessing_overrides(self) -> dict[str, Any]:
        """The `Preprocessing` fields that this architecture sets in place of `height`."""
        return {}

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        """Build the network with random weights.

        It must map normalised inputs of any size, B x C x H x W, to a `Prediction`. `layout` gives
        the channels of each input, and `depth` the range of the training frames.
        """
        raise NotImplementedError(f"{self.name} is not a depth network.")

    def get_encoder(self, body: nn.Module) -> nn.Module | None:
        """Return the submodule of the built network that the setting `encoder_rate` applies to."""
        encoder = getattr(body, "encoder", None)
        return encoder if isinstance(encoder, nn.Module) else None

    def load_pretrained(self, body: nn.Module) -> tuple[Tensor, Tensor] | None:
        """Load pretrained weights into the built network, if there are any.

        Returns the RGB mean and standard deviation (0 to 255) that those weights expect, or None.
        """
        return None

    def initialise_from_data(self, network: DepthNetwork, examples: Iterable[Example]) -> None:
        """Initialise any parameters that depend on the training frames."""

    def frozen_encoder(self, body: nn.Module) -> PartlyFrozenVit | None:
        """Return the encoder if the output of its frozen blocks can be cached."""
        return None

    def postprocess(self, prediction: Prediction, image: Tensor, farthest: Tensor) -> Tensor:
        """Upsample a prediction to the image's size, and return it as B x 1 x H x W.

        `image` is B x 3 x H x W from 0 to 255, and `farthest` is the end of the depth range.
        """
        return F.interpolate(prediction.depth, image.shape[2:], mode="bilinear")

    @property
    def default_loss(self) -> str:
        return "silog"

    def extra_losses(self, depth: DepthRange, scenes: set[str]) -> dict[str, LossTerm]:
        """Return the loss terms that only this model has. `scenes` are the training scenes."""
        return {}


class Normaliser(nn.Module):
    """A base class that normalises each input channel to mean 0 and standard deviation 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.ones_like(self.mean))

    def set_statistics(self, mean: Tensor, deviation: Tensor) -> None:
        """Set the mean and standard deviation, each with one value per channel."""
        self.mean.copy_(mean[:, None, None])
        # A constant channel, such as N, has no scale; dividing would blow up its rounding errors.
        constant = deviation <= 1e-5 * mean.abs()
        self.deviation.copy_(torch.where(constant, 1, deviation)[:, None, None])

    def normalise(self, inputs: Tensor) -> Tensor:
        """Normalise B x C x H x W inputs, and return them in channels-last memory format."""
        scaled = torch.addcmul(-self.mean / self.deviation, inputs, 1 / self.deviation)
        return scaled.contiguous(memory_format=torch.channels_last)


def _drop_limits_of_older_runs(
    network: DepthNetwork, weights: dict[str, Tensor], prefix: str, *_: object
) -> None:
    """A run that was stored without limits predicts and resumes without them."""
    if f"{prefix}mean" in weights and f"{prefix}limits" not in weights:
        network.limits = None


class DepthNetwork(Normaliser):
    """A complete network from raw inputs to metres. `body` is what the architecture built."""

    limits: Tensor | None  # of each normalised input channel

    def __init__(
        self,
        architecture: Architecture,
        layout: ChannelLayout,
        depth: DepthRange,
        live: LiveCues | None = None,
    ) -> None:
        """`live` computes further cues from the image, which are appended to those of `layout`."""
        layout = layout | (live.layout if live else {})
        super().__init__(sum(layout.values()))
        built_for = replace(depth, maximum=depth.built_for or depth.maximum)
        self.live, self.body = live, architecture.build(layout, built_for)
        self._built_for, self._factor, self._power = depth.built_for, depth.factor, depth.power
        self.stretch = nn.Parameter(torch.zeros(())) if depth.built_for else None
        letters = [letter for letter, count in layout.items() for _ in range(count)]
        limits = [_IMAGE_LIMIT if letter == "I" else _CUE_LIMIT for letter in letters]
        has_cues = set(letters) != {"I"}
        self.register_buffer("limits", torch.tensor(limits)[:, None, None] if has_cues else None)
        self.register_load_state_dict_pre_hook(_drop_limits_of_older_runs)  # type: ignore[no-untyped-call]

    def forward(
        self, inputs: Tensor, focal_ratio: Tensor | None = None, features: Tensor | None = None
    ) -> Prediction:
        """Predict depth.

        Args:
            inputs: B x C x H x W, not normalised: the image from 0 to 255, then the cues.
            focal_ratio: Each image's focal length divided by the reference camera's (B values).
                Depth is multiplied by it, because a longer lens makes things look nearer.
            features: The cached output of the frozen encoder blocks for these inputs.
        """
        stored = () if features is None else (features,)
        prediction: Prediction = self.body(self.prepare_inputs(inputs), *stored)
        if self.stretch is not None:
            prediction = prediction.map_depth(self._extend_range)
        if (self._factor, self._power) != (1, 1):
            prediction = prediction.map_depth(
                lambda depth: self._factor * depth.clamp(min=1e-6) ** self._power
            )
        return prediction if focal_ratio is None else prediction.scaled(focal_ratio)

    def copy_weights_from(self, other: DepthNetwork) -> None:
        """Copy the weights and cue limits of a network that differs only in its depth range."""
        stretch = {} if self.stretch is None else {"stretch": self.stretch}  # `other` may lack it
        self.load_state_dict(stretch | other.state_dict())

    def prepare_inputs(self, inputs: Tensor) -> Tensor:
        """Append any live cues, normalise and limit them, which gives the input of `body`."""
        normalised = self.normalise(append_live_cues(inputs, self.live))
        return normalised if self.limits is None else normalised.clamp_(-self.limits, self.limits)

    def _extend_range(self, depth: Tensor) -> Tensor:
        """Let a fine-tuned network learn to exceed its old range. It starts as the identity."""
        assert self.stretch is not None and self._built_for
        return depth * torch.exp(
            4 * torch.tanh(8 * self.stretch) * (depth / self._built_for).clamp(max=1)
        )


def split_channels(maps: Tensor, layout: ChannelLayout) -> dict[str, Tensor]:
    """Split a B x C x H x W tensor into one tensor for each letter of the layout."""
    return dict(zip(layout, maps.split(list(layout.values()), dim=1), strict=True))


def append_live_cues(inputs: Tensor, live: LiveCues | None) -> Tensor:
    """Append the cues that `live` computes from the image, which is the first three channels."""
    return torch.cat([inputs, live(inputs[:, :3])], 1) if live else inputs


def disable_autocast(like: Tensor) -> torch.autocast:
    """Run the layers that output metres in float32. At 40 m, bfloat16 has steps of 25 cm."""
    return torch.autocast(like.device.type, enabled=False)


def pad_to_multiple(inputs: Tensor, multiple: int, smallest: int = _SMALLEST_SIDE) -> Tensor:
    """Pad the bottom and right of B x C x H x W to a multiple, by repeating the edge."""
    below, right = (
        (cast(int, torch.sym_max(n, smallest)) + multiple - 1) // multiple * multiple - n
        for n in inputs.shape[2:]
    )
    # An exported graph must not decide this by the size that it was traced at.
    is_needed = torch.compiler.is_exporting() or below or right
    return F.pad(inputs, (0, right, 0, below), "replicate") if is_needed else inputs


def depth_factor(output: Tensor, log_depth: bool) -> Tensor:
    """Turn a head's output into a factor on the mean depth. An output of 0 gives 1."""
    return output.clamp(max=10).exp() if log_depth else F.relu(1 + output)


def resize_like(x: Tensor, other: Tensor) -> Tensor:
    """Resize `x` bilinearly to the height and width of `other`, with aligned corners."""
    return F.interpolate(x, other.shape[2:], mode="bilinear", align_corners=True)
