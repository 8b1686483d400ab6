"""What every model is: settings that build a network, inside one that normalises its inputs."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

if TYPE_CHECKING:
    from .architectures.live import LiveCues
    from .layers.vit import PartlyFrozenVit

ChannelLayout = dict[str, int]  # how many channels each input's letter has, in order
LossTerms = dict[str, Tensor]  # of a loss, by name

NEAREST = 1 / 256  # metres; a prediction of 0 would read as "no measurement"
_SMALLEST_SIDE = 64  # leaves batch normalisation more than one value at stride 32


@dataclass(frozen=True)
class DepthRange:
    """Of the training frames."""

    mean: float
    maximum: float
    is_metric: bool = True  # otherwise the network gives relative depth, in no unit
    built_for: float | None = None  # the maximum that it had before fine-tuning or calibration
    # Calibration: depth is the factor times the network's own, raised to the power.
    factor: float = 1
    power: float = 1

    def calibrated(self, factor: float, power: float) -> DepthRange:
        return DepthRange(
            mean=self.mean,
            maximum=factor * self.maximum**power,
            built_for=self.built_for or self.maximum,
            factor=factor * self.factor**power,
            power=power * self.power,
        )


class Prediction(NamedTuple):
    """Depth is float32 metres, B x 1 x H x W. The rest is for the losses."""

    depth: Tensor
    intermediate: tuple[Tensor, ...] = ()  # depth after intermediate layers
    centres: Tensor | None = None  # of each image's bins
    scene_logits: tuple[Tensor, ...] = ()
    sky: Tensor | None = None  # each pixel's logit. A network that gives it learns no depth there

    def map_depth(self, change: Callable[[Tensor], Tensor]) -> Prediction:
        """With every depth in it changed."""
        centres = None if self.centres is None else change(self.centres)
        intermediate = tuple(map(change, self.intermediate))
        return self._replace(depth=change(self.depth), intermediate=intermediate, centres=centres)

    def scaled(self, factors: Tensor) -> Prediction:
        """By one factor for each image."""
        return self.map_depth(lambda depth: depth * factors.view(-1, *[1] * (depth.ndim - 1)))


class Target(NamedTuple):
    """What a loss compares a prediction with. The maps are B x channels x H x W."""

    depth: Tensor  # 0 in holes, and infinite in the sky
    valid: Tensor
    farthest: Tensor  # B x 1 x 1 x 1
    image: Tensor  # 0 to 255
    scenes: Sequence[str]
    all_reduce: Callable[[Tensor], Tensor]  # adds up sums over the processes that share the batch

    def within_range(self, predicted: Tensor) -> tuple[Tensor, Tensor]:
        """Both depths. Sky is "at least this far"; elsewhere, too far must still be pulled back."""
        is_far = self.depth >= self.farthest
        at_least = torch.where(is_far, predicted.clamp(max=self.farthest), predicted)
        return at_least, self.depth.clamp(max=self.farthest)


class Example(NamedTuple):
    """One training frame, with its depth as the network is to give it."""

    inputs: Tensor
    depth: Tensor


# A term that has a network of its own also gives that network's loss.
type LossTerm = Callable[[Prediction, Target], Tensor | tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Architecture:
    """A subclass's fields are its settings, as plain data."""

    name: ClassVar[str]
    has_unused_parameters: ClassVar[bool] = False  # or may have, being another's code
    clamps_depth: ClassVar[bool] = True  # its predictions are clamped to the training range
    predicts_sky: ClassVar[bool] = False  # as a map of its own, which only the loss "sky" teaches
    exports_any_size: ClassVar[bool] = False  # otherwise its ONNX graph is for one size of image

    def resolved(self) -> Self:
        """Before training: with whatever its settings name loaded."""
        return self

    @property
    def preprocessing_overrides(self) -> dict[str, Any]:
        """The fields of `Preprocessing` that it sets in place of the recipe's height."""
        return {}

    def build(self, layout: ChannelLayout, depth: DepthRange) -> nn.Module:
        """From B x channels x H x W, of any size, to a Prediction. Its weights are random."""
        raise NotImplementedError(f"{self.name} is no depth network.")

    def get_encoder(self, body: nn.Module) -> nn.Module | None:
        """The part of what `build` made that learns at the encoder's rate."""
        encoder = getattr(body, "encoder", None)
        return encoder if isinstance(encoder, nn.Module) else None

    def load_pretrained(self, body: nn.Module) -> tuple[Tensor, Tensor] | None:
        """Load any published weights, and give the mean and deviation of their images."""
        return None

    def initialise_from_data(self, network: DepthNetwork, examples: Iterable[Example]) -> None:
        """Whatever else a new network takes from the training frames."""

    def frozen_encoder(self, body: nn.Module) -> PartlyFrozenVit | None:
        """An encoder whose frozen blocks' output can be stored, and handed to the body."""
        return None

    def postprocess(self, found: Prediction, image: Tensor, farthest: Tensor) -> Tensor:
        """The depth at the size of the image, B x 3 x H x W. `farthest` ends the training range."""
        return F.interpolate(found.depth, image.shape[2:], mode="bilinear")

    @property
    def default_loss(self) -> str:
        return "silog"

    def extra_losses(self, depth: DepthRange, scenes: set[str]) -> dict[str, LossTerm]:
        """Terms that only this model has, for training on those scenes."""
        return {}


class Normaliser(nn.Module):
    """Takes inputs in their own units, and gives each channel mean 0 and deviation 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels, 1, 1))
        self.register_buffer("deviation", torch.ones_like(self.mean))

    def set_statistics(self, mean: Tensor, deviation: Tensor) -> None:
        self.mean.copy_(mean[:, None, None])
        # A constant channel, such as N, has no scale; dividing would blow up its rounding errors.
        constant = deviation <= 1e-5 * mean.abs()
        self.deviation.copy_(torch.where(constant, 1, deviation)[:, None, None])

    def normalise(self, inputs: Tensor) -> Tensor:
        scaled = torch.addcmul(-self.mean / self.deviation, inputs, 1 / self.deviation)
        return scaled.contiguous(memory_format=torch.channels_last)


class DepthNetwork(Normaliser):
    def __init__(
        self,
        architecture: Architecture,
        layout: ChannelLayout,
        depth: DepthRange,
        live: LiveCues | None = None,
    ) -> None:
        """`live` computes further cues from the image, which follow those of `layout`."""
        layout = layout | (live.layout if live else {})
        super().__init__(sum(layout.values()))
        built_for = replace(depth, maximum=depth.built_for or depth.maximum)
        self.live, self.body = live, architecture.build(layout, built_for)
        self._built_for, self._factor, self._power = depth.built_for, depth.factor, depth.power
        self.stretch = nn.Parameter(torch.zeros(())) if depth.built_for else None

    def forward(
        self, inputs: Tensor, focal_ratio: Tensor | None = None, features: Tensor | None = None
    ) -> Prediction:
        """`focal_ratio` is each image's focal length over the training camera's.

        Through a longer lens, the same picture shows things that are that much farther away.
        `features` are what the architecture's `frozen_encoder` gave for these inputs.
        """
        stored = () if features is None else (features,)
        found: Prediction = self.body(self.prepare_inputs(inputs), *stored)
        if self.stretch is not None:
            found = found.map_depth(self._stretched)
        if (self._factor, self._power) != (1, 1):
            found = found.map_depth(
                lambda depth: self._factor * depth.clamp(min=1e-6) ** self._power
            )
        return found if focal_ratio is None else found.scaled(focal_ratio)

    def prepare_inputs(self, inputs: Tensor) -> Tensor:
        return self.normalise(append_live_cues(inputs, self.live))

    def _stretched(self, depth: Tensor) -> Tensor:
        """Lets a fine-tuned network learn to pass its parent's ceiling. It starts as no change."""
        assert self.stretch is not None and self._built_for
        return depth * torch.exp(
            4 * torch.tanh(8 * self.stretch) * (depth / self._built_for).clamp(max=1)
        )


def split_channels(maps: Tensor, layout: ChannelLayout) -> dict[str, Tensor]:
    return dict(zip(layout, maps.split(list(layout.values()), dim=1), strict=True))


def append_live_cues(inputs: Tensor, live: LiveCues | None) -> Tensor:
    return torch.cat([inputs, live(inputs[:, :3])], 1) if live else inputs


def disable_autocast(like: Tensor) -> torch.autocast:
    """For the layers that give metres: bfloat16 steps by 25 cm at 40 m."""
    return torch.autocast(like.device.type, enabled=False)


def pad_to_multiple(inputs: Tensor, multiple: int, smallest: int = _SMALLEST_SIDE) -> Tensor:
    """With its edge repeated below and to the right, to a size that an encoder can halve."""
    below, right = (
        (cast(int, torch.sym_max(n, smallest)) + multiple - 1) // multiple * multiple - n
        for n in inputs.shape[2:]
    )
    # An exported graph must not decide this by the size that it was traced at.
    is_needed = torch.compiler.is_exporting() or below or right
    return F.pad(inputs, (0, right, 0, below), "replicate") if is_needed else inputs


def depth_factor(change: Tensor, log_depth: bool) -> Tensor:
    """What a head's output multiplies the mean depth by: 1 where it is zero."""
    return change.clamp(max=10).exp() if log_depth else F.relu(1 + change)


def resize_like(x: Tensor, other: Tensor) -> Tensor:
    return F.interpolate(x, other.shape[2:], mode="bilinear", align_corners=True)
