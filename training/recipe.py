"""Recipes: the settings of a training run. Each architecture's module defines its presets."""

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
    """The settings of the loss."""

    loss: str | None = setting(
        None,
        "The loss, as a weighted sum such as silog+0.5*gradient. The default depends on the model.",
    )
    nearest: Amount = setting(0, "Ground truth nearer than this many metres is ignored.")


@dataclass(frozen=True)
class Optimiser:
    """The settings of AdamW."""

    learning_rate: Positive = setting(1e-3, "The peak learning rate.")
    schedule: Literal["constant", "cosine", "poly", "one-cycle"] = setting(
        "constant", "The learning rate schedule: constant, cosine, poly or one-cycle."
    )
    cycle_momentum: bool = newer_setting(
        True,
        "With one-cycle, lower the momentum while the learning rate rises. Otherwise the "
        "momentum stays at 0.9.",
        before=True,
    )
    encoder_rate: Amount = setting(
        1, "The encoder's learning rate, as a multiple of learning_rate."
    )
    epsilon: Positive = setting(1e-8, "AdamW's epsilon.")
    weight_decay: Amount = setting(0, "AdamW's weight decay.")
    decayed: Literal["all", "encoder", "not-norms"] = setting(
        "all",
        "The weights that weight decay applies to: all, encoder, or not-norms (all "
        "except normalisation layers).",
    )
    clip: Positive | None = setting(None, "Gradient clipping: the largest gradient norm.")
    frozen_norms: Literal["encoder-weights", "all"] | None = setting(
        None,
        "Freeze batch normalisation: encoder-weights (its scale and bias in the encoder) "
        "or all (everywhere, and its statistics too).",
    )
    muon: bool = setting(
        False, "Use the Muon optimiser for the weight matrices outside the encoder."
    )
    sync_norms: bool = setting(False, "Synchronise batch normalisation across GPUs.")


@dataclass(frozen=True)
class Augmentation:
    """The settings of data augmentation."""

    window: Literal["whole", "kb", "nyu", "square"] = setting(
        "whole",
        "The region that crops are taken from: whole, kb (the KITTI benchmark crop), nyu "
        "(NYU without its border) or square (the centre).",
    )
    crop_height: Side | None = setting(None, "The height of random crops, in pixels.")
    crop_width: Side | None = setting(None, "The width of random crops, in pixels.")
    rotation: Annotated[float, Field(ge=0, le=45)] = setting(
        0, "Random rotation: the largest angle, in degrees."
    )
    rotation_chance: Annotated[float, Field(ge=0, le=1)] = setting(
        1, "The probability that a sample is rotated."
    )
    mirror: bool = setting(False, "Flip half of the samples horizontally.")
    zoom: Annotated[float, Field(gt=1, le=4)] | None = setting(
        None, "Random zoom: the largest factor. It never upsamples the original image."
    )
    brightness: Annotated[float, Field(ge=0, lt=1)] | None = setting(
        None,
        "Colour jitter: the largest relative change of brightness. When it is set, gamma "
        "and each colour also vary by up to 10%.",
    )
    saturation: Annotated[float, Field(ge=0, le=1)] = setting(
        0, "The largest relative change of saturation. Contrast varies by half as much."
    )
    blur: Annotated[float, Field(ge=0, le=10)] = setting(
        0, "Random Gaussian blur: the largest standard deviation, in pixels."
    )
    noise: Annotated[float, Field(ge=0, le=100)] = setting(
        0, "Random Gaussian noise: the largest standard deviation, on a scale of 0 to 255."
    )
    aspect: Annotated[float, Field(ge=1, le=4)] = setting(
        1,
        "For dino: some samples are cropped to an aspect ratio that is wider or taller "
        "by this factor.",
    )


@dataclass(frozen=True)
class Recipe:
    """All settings of a training run. `make_recipe` builds one, and `with_settings` varies it."""

    architecture: Architecture = field(default=Architecture(), kw_only=True)
    objective: Objective = field(default=Objective(), kw_only=True)
    optimiser: Optimiser = field(default=Optimiser(), kw_only=True)
    augmentation: Augmentation = field(default=Augmentation(), kw_only=True)
    explicit: frozenset[str] = field(
        default=frozenset(), kw_only=True
    )  # The names of the settings that the user chose, as opposed to a preset.

    batch_size: Annotated[int, Field(ge=1, le=4096)] = setting(
        4, "The number of samples in a step, summed over all processes."
    )
    steps: PositiveInt | None = setting(
        None, "The number of training steps. If it is none, epochs sets the length."
    )
    epochs: PositiveInt = setting(
        50, "The number of passes over the training frames, used if steps is none."
    )
    accumulation: PositiveInt = setting(
        1, "Gradient accumulation: the number of parts that each batch is split into."
    )
    height: Side | None = setting(
        None, "The height in pixels that frames are downscaled to, in training and prediction."
    )
    snapshot_every: PositiveInt | None = setting(
        None, "The number of steps between validations. The default is a tenth of the run."
    )
    keep: Literal["best", "last"] = setting(
        "best", "Which weights to keep: best (on the validation frames) or last."
    )
    seed: Annotated[int, Field(ge=0, lt=2**31)] = setting(
        0, "The random seed for initial weights, data order and augmentation."
    )
    stored_views: Annotated[int, Field(ge=0, le=32)] = setting(
        0,
        "For dino: the largest number of augmented views of each frame whose frozen "
        "encoder features are cached in the data set.",
    )
    live: str | None = setting(
        None, "A folder from `cues fit live`, whose network computes R, F and O in the model."
    )
    encoder_from: str | None = setting(
        None, "A folder from `pretrain`, whose encoder training starts from."
    )

    @property
    def sections(self) -> dict[str, Any]:
        """The nested groups of settings, by field name."""
        return {name: part for name, part in vars(self).items() if is_dataclass(part)}

    @property
    def loss(self) -> str:
        """The loss formula. A model that predicts sky always gets the term that trains it."""
        formula = self.objective.loss or self.architecture.default_loss
        return formula + " + sky" * (
            self.architecture.predicts_sky and "sky" not in parse_loss(formula)
        )

    @property
    def declarations(self) -> dict[DataclassField[Any], Any]:
        """The dataclass field of every setting (name, default and help), mapped to its value."""
        parts = self, *self.sections.values()
        return {f: getattr(part, f.name) for part in parts for f in fields(part) if not f.kw_only}

    @property
    def settings(self) -> dict[str, Any]:
        """All settings, by the flat names that `--set` takes."""
        return {each.name: value for each, value in self.declarations.items()}

    def with_settings(self, changes: Mapping[str, Any] | None) -> Recipe:
        """Return a copy with some settings changed. The values are converted and validated."""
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
    """Build a recipe from a model's preset.

    Args:
        model: A model's name, such as "dino", or your own network as "FILE.py:Class".
        name: A preset, such as "small". "paper" is the published recipe for `source`, or KITTI's
            recipe on whole frames if there is none.
        changes: Settings to override, by the names that `depthcue settings` lists.
        source: The benchmark that the frames come from, such as "kitti" or "nyu".
    """
    if is_code_reference(model):  # the code is not loaded yet
        model, changes = "custom", {"code": model, **(changes or {})}
    architecture, presets = look_up(MODELS, model, "model")
    paper = presets.get(source) or presets.get("kitti", {}) | {"window": "whole", "nearest": 0}
    preset = look_up({"paper": paper} | presets, name, f"{model} recipe")
    base = replace(Recipe(architecture=architecture).with_settings(preset), explicit=frozenset())
    return base.with_settings(changes)


def live_recipe(
    name: str | None = None, changes: Mapping[str, Any] | None = None, device: str | None = None
) -> Recipe:
    """Build a recipe for `fit_live`. The default is "large" on CUDA, and "small" elsewhere."""
    name = name or ("large" if pick_device(device).type == "cuda" else "small")
    preset = look_up(live.PRESETS, name, "live recipe")
    return Recipe(architecture=live.Live()).with_settings(preset).with_settings(changes)


def pretraining_recipe(
    model: str, name: str, changes: Mapping[str, Any] | None = None, source: str = "kitti"
) -> Recipe:
    """Build a recipe for `pretrain`, with the encoder and crops of that model's recipe."""
    preset = masked.PRESETS["small" if name.lower() == "small" else "large"]
    return make_recipe(model, name, preset, source).with_settings(changes)


def as_overrides(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Make the changes override earlier settings: setting epochs also clears steps."""
    return ({"steps": None} if "epochs" in changes else {}) | dict(changes)
