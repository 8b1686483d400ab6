"""A recipe: how a model is trained, as nested plain data. Each model's module has its presets."""

from collections.abc import Mapping
from dataclasses import Field as DataclassField
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from ..core.devices import pick_device
from ..core.settings import build_settings, look_up, newer_setting, setting, settings_of
from ..core.user_code import is_code_reference
from ..models.architectures import live, masked
from ..models.base import Architecture
from ..models.catalogue import MODELS
from .losses import parse_loss

SECTIONS = "loss", "optimiser", "augmentation"  # of a recipe file

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Side = Annotated[int, Field(ge=8, le=4096)]


@dataclass(frozen=True)
class Objective:
    loss: str | None = setting(None, "A sum such as silog+0.5*gradient; by default the model's.")
    nearest: Amount = setting(0, "True depth counts from this many metres on.")


@dataclass(frozen=True)
class Optimiser:
    """The settings of AdamW."""

    learning_rate: Positive = setting(1e-3, "The highest learning rate of the schedule.")
    schedule: Literal["constant", "cosine", "poly", "one-cycle"] = setting(
        "constant", "constant, cosine, poly or one-cycle."
    )
    cycle_momentum: bool = newer_setting(
        True,
        "With one-cycle, momentum falls while the rate rises. Otherwise it is 0.9.",
        before=True,
    )
    encoder_rate: Amount = setting(1, "A factor on the encoder's learning rate.")
    epsilon: Positive = setting(1e-8, "AdamW's epsilon.")
    weight_decay: Amount = setting(0, "AdamW's weight decay.")
    decayed: Literal["all", "encoder", "not-norms"] = setting(
        "all", "Which weights decay: all, encoder or not-norms."
    )
    clip: Positive | None = setting(None, "The largest norm of the gradient.")
    frozen_norms: Literal["encoder-weights", "all"] | None = setting(
        None, "Freeze the encoder-weights of batch normalisation, or all of it."
    )
    muon: bool = setting(False, "Update the weight matrices outside the encoder with Muon.")
    sync_norms: bool = setting(False, "Take batch statistics over all GPUs.")


@dataclass(frozen=True)
class Augmentation:
    window: Literal["whole", "kb", "nyu", "square"] = setting(
        "whole", "The part of a frame to crop from: whole, kb, nyu or square."
    )
    crop_height: Side | None = setting(None, "The height of random crops.")
    crop_width: Side | None = setting(None, "The width of random crops.")
    rotation: Annotated[float, Field(ge=0, le=45)] = setting(0, "Degrees to either side.")
    rotation_chance: Annotated[float, Field(ge=0, le=1)] = setting(1, "The share that is rotated.")
    mirror: bool = setting(False, "Flip half of the samples horizontally.")
    zoom: Annotated[float, Field(gt=1, le=4)] | None = setting(
        None, "Random zoom: the largest factor. It never upsamples the original image."
    )
    brightness: Annotated[float, Field(ge=0, lt=1)] | None = setting(
        None, "Brightness varies by this share, and gamma and each colour by 0.1."
    )
    saturation: Annotated[float, Field(ge=0, le=1)] = setting(
        0, "Saturation varies by this share, and contrast by half of it."
    )
    blur: Annotated[float, Field(ge=0, le=10)] = setting(
        0, "Gaussian blur's largest deviation, in pixels."
    )
    noise: Annotated[float, Field(ge=0, le=100)] = setting(
        0, "Noise's largest deviation, out of 255."
    )
    aspect: Annotated[float, Field(ge=1, le=4)] = setting(
        1, "For dino: some views are wider or taller by this factor."
    )


@dataclass(frozen=True)
class Recipe:
    architecture: Architecture = field(default=Architecture(), kw_only=True)
    objective: Objective = field(default=Objective(), kw_only=True)
    optimiser: Optimiser = field(default=Optimiser(), kw_only=True)
    augmentation: Augmentation = field(default=Augmentation(), kw_only=True)
    explicit: frozenset[str] = field(
        default=frozenset(), kw_only=True
    )  # set by the user, no preset

    batch_size: Annotated[int, Field(ge=1, le=4096)] = setting(4, "Over all processes.")
    steps: PositiveInt | None = setting(None, "The length of training. Without it, epochs decides.")
    epochs: PositiveInt = setting(50, "The length of training, in passes over the frames.")
    accumulation: PositiveInt = setting(1, "Each process takes its batch in this many parts.")
    height: Side | None = setting(None, "Frames are shrunk to it, in training and in prediction.")
    snapshot_every: PositiveInt | None = setting(None, "Steps between validations; a tenth of all.")
    keep: Literal["best", "last"] = setting("best", "Keep the best on validation, or the last.")
    seed: Annotated[int, Field(ge=0, lt=2**31)] = setting(0, "For weights, order and augmentation.")
    stored_views: Annotated[int, Field(ge=0, le=32)] = setting(
        0, "For dino: the most views of a frame to store encoder features of."
    )
    live: str | None = setting(None, "The folder of `cues fit live`, which gives R, F and O.")
    encoder_from: str | None = setting(None, "The folder of `pretrain`, to take its encoder.")

    @property
    def sections(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if is_dataclass(part)}

    @property
    def loss(self) -> str:
        formula = self.objective.loss or self.architecture.default_loss
        return formula + " + sky" * (
            self.architecture.predicts_sky and "sky" not in parse_loss(formula)
        )

    @property
    def declarations(self) -> dict[DataclassField[Any], Any]:
        """Every setting's declaration, which has its name, default and help, and its value."""
        parts = self, *self.sections.values()
        return {f: getattr(part, f.name) for part in parts for f in fields(part) if not f.kw_only}

    @property
    def settings(self) -> dict[str, Any]:
        """By the flat names that `--set` takes."""
        return {each.name: value for each, value in self.declarations.items()}

    def with_settings(self, changes: Mapping[str, Any] | None) -> Recipe:
        settings = self.settings
        for name in changes or {}:
            look_up(settings, name, "setting")
        settings |= as_overrides(changes or {})

        def rebuilt(part: Any) -> Any:
            return build_settings(type(part), {name: settings[name] for name in settings_of(part)})

        parts = {name: rebuilt(part) for name, part in self.sections.items()}
        return replace(rebuilt(self), explicit=self.explicit.union(changes or {}), **parts)


def make_recipe(
    model: str, name: str, changes: Mapping[str, Any] | None = None, source: str = "kitti"
) -> Recipe:
    """A named recipe, with some of its own or its model's settings changed.

    "paper" is the one published for frames from that `source`, or else KITTI's on whole frames.
    """
    if is_code_reference(model):  # which is not loaded yet
        model, changes = "custom", {"code": model, **(changes or {})}
    architecture, presets = look_up(MODELS, model, "model")
    paper = presets.get(source) or presets.get("kitti", {}) | {"window": "whole", "nearest": 0}
    preset = look_up({"paper": paper} | presets, name, f"{model} recipe")
    unasked = replace(Recipe(architecture=architecture).with_settings(preset), explicit=frozenset())
    return unasked.with_settings(changes)


def live_recipe(
    name: str | None = None, changes: Mapping[str, Any] | None = None, device: str | None = None
) -> Recipe:
    """By default "large" on CUDA, and otherwise "small"."""
    name = name or ("large" if pick_device(device).type == "cuda" else "small")
    preset = look_up(live.PRESETS, name, "live recipe")
    return Recipe(architecture=live.Live()).with_settings(preset).with_settings(changes)


def pretraining_recipe(
    model: str, name: str, changes: Mapping[str, Any] | None = None, source: str = "kitti"
) -> Recipe:
    """For the encoder and the crops of that model's recipe."""
    preset = masked.PRESETS["small" if name.lower() == "small" else "large"]
    return make_recipe(model, name, preset, source).with_settings(changes)


def as_overrides(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Changes that can be laid over other settings: asking for epochs clears their steps."""
    return ({"steps": None} if "epochs" in changes else {}) | dict(changes)
