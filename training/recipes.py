"""How each model is trained: as published for KITTI and NYU, and in a small form for a CPU."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt

from ..core.devices import pick_device
from ..core.settings import build, look_up
from ..models.adabins import AdaBins
from ..models.base import Architecture
from ..models.binsformer import BinsFormer
from ..models.bts import Bts
from ..models.dpt import Dpt
from ..models.live import Live
from ..models.pix2pix import Pix2pix

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]
Side = Annotated[int, Field(ge=8, le=4096)]


@dataclass(frozen=True)
class Recipe:
    """docs/training.md explains each setting."""

    batch_size: Annotated[int, Field(ge=1, le=4096)]  # of a step, over all processes
    learning_rate: Positive
    steps: PositiveInt | None = None  # if None, `epochs` decides
    epochs: PositiveInt = 50
    accumulation: PositiveInt = 1  # a process takes its share of the batch in so many parts
    schedule: Literal["constant", "cosine", "poly", "one-cycle"] = "constant"
    encoder_rate: Amount = 1  # a factor on the encoder's learning rate
    epsilon: Positive = 1e-8
    weight_decay: Amount = 0
    decayed: Literal["all", "encoder", "not-norms"] = "all"
    clip: Positive | None = None  # the gradient's norm
    frozen_norms: Literal["encoder-weights", "all"] | None = None
    sync_norms: bool = False  # batch statistics over all GPUs
    nearest: Amount = 0  # truth counts from here on, in metres

    height: Side | None = None  # frames are shrunk to this
    window: Literal["whole", "kb", "nyu", "square"] = "whole"  # the part of a frame to crop from
    crop_height: Side | None = None
    crop_width: Side | None = None
    rotation: Annotated[float, Field(ge=0, le=45)] = 0  # degrees to either side
    rotation_chance: Annotated[float, Field(ge=0, le=1)] = 1
    mirror: bool = False
    zoom: Annotated[float, Field(gt=1, le=4)] | None = None  # through a lens up to so much longer
    brightness: Share | None = None  # to either side of 1; gamma and each colour vary by 0.1

    snapshot_every: PositiveInt | None = None  # steps between scores; by default, a tenth of all
    keep: Literal["best", "last"] = "best"  # on validation scenes
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    live: str | None = None  # the folder of `cues fit live`, whose network then gives R, F and O
    encoder_from: str | None = None  # the folder of `pretrain`
    architecture: Architecture = field(default=Pix2pix(), kw_only=True)


_SMALL = Recipe(
    4, 2e-3, steps=400, schedule="cosine", encoder_rate=0.25, clip=35, height=64, mirror=True
)
SMALL_DINO = "vit_small_patch14_dinov2.lvd142m"
_RESNET = "resnet18.a1_in1k"


def _published(paper: Recipe) -> dict[str, Recipe]:
    """With the augmentation that BTS brought in, and the others took over."""
    shared = replace(paper, mirror=True, keep="last")
    return {
        "kitti": replace(
            shared,
            window="kb",
            crop_height=352,
            crop_width=704,
            rotation=paper.rotation or 1,
            brightness=0.1,
        ),
        "nyu": replace(
            shared, window="nyu", crop_height=416, crop_width=544, rotation=2.5, brightness=0.25
        ),
    }


def _dpt() -> dict[str, Recipe]:
    """Our own: no paper trains this network on one data set."""
    large = Recipe(
        16,
        2e-4,
        epochs=20,
        schedule="cosine",
        encoder_rate=0.05,
        weight_decay=0.01,
        decayed="not-norms",
        clip=35,
        architecture=Dpt(),
    )
    small = Dpt(SMALL_DINO, width=32, blocks=9, frozen_blocks=9)
    return _published(large) | {
        "small": replace(
            _SMALL,
            learning_rate=5e-3,
            encoder_rate=0.01,
            height=112,
            crop_width=196,
            zoom=3,
            architecture=small,
        )
    }


def _pix2pix() -> dict[str, Recipe]:
    whole = Recipe(1, 1e-5, keep="last")  # the thesis's appendix A and experiment 1a
    return {
        "kitti": whole,
        "nyu": whole,
        "capture": replace(
            whole, steps=5_000_000, snapshot_every=100_000, height=256, window="square"
        ),
        "small": Recipe(
            8,
            2e-3,
            steps=3000,
            schedule="cosine",
            height=48,
            mirror=True,
            architecture=Pix2pix(width=16, levels=4, log_depth=True),
        ),
    }


def _bts() -> dict[str, Recipe]:
    paper = Recipe(
        4,
        1e-4,
        schedule="poly",
        epsilon=1e-3,
        weight_decay=0.01,
        decayed="encoder",
        frozen_norms="encoder-weights",
        architecture=Bts(),
    )
    return {
        "kitti": replace(_published(paper)["kitti"], nearest=1),
        "nyu": replace(_published(paper)["nyu"], nearest=0.1),
        "small": replace(_SMALL, architecture=Bts(_RESNET, width=128)),
    }


def _adabins(batch_size: int, full: AdaBins) -> dict[str, Recipe]:
    paper = Recipe(
        batch_size,
        3.57e-4,
        epochs=25,
        schedule="one-cycle",
        weight_decay=0.1,
        clip=0.1,
        sync_norms=True,
        nearest=0.001,
        architecture=full,
    )
    small = AdaBins(
        _RESNET,
        width=256,
        embedding=32,
        patch=4,
        bins=min(full.bins, 64),
        log_depth=True,
        stacks=full.stacks,
    )
    return _published(paper) | {"small": replace(_SMALL, architecture=small)}


def _binsformer() -> dict[str, Recipe]:
    full = BinsFormer(drop_path=0.3)
    paper = Recipe(
        16,
        1e-4,
        steps=38_400,
        schedule="one-cycle",
        weight_decay=0.01,
        decayed="not-norms",
        clip=35,
        rotation=2.5,
        rotation_chance=0.5,
        snapshot_every=800,
        architecture=full,
    )
    small = BinsFormer(
        _RESNET,
        width=32,
        hidden=64,
        heads=4,
        points=2,
        neck_layers=1,
        layers_per_level=1,
        bins=32,
        log_depth=True,
    )
    return {
        "kitti": _published(paper)["kitti"],
        "nyu": replace(_published(paper)["nyu"], architecture=replace(full, scenes=25)),
        "small": replace(_SMALL, architecture=small),
    }


def _from_scratch(name: str, recipe: Recipe) -> Recipe:
    """The thesis's BFn, which has no augmentation either."""
    assert isinstance(recipe.architecture, BinsFormer)
    recipe = replace(
        recipe, encoder_rate=1, architecture=replace(recipe.architecture, pretrained=False)
    )
    if name == "small":
        return replace(recipe, steps=1000)
    return replace(
        recipe,
        batch_size=8,
        crop_height=None,
        crop_width=None,
        rotation=0,
        mirror=False,
        brightness=None,
    )


_AUTY = AdaBins("tf_efficientnet_b1.ap_in1k", first_layer="random", stacks=True)
RECIPES = {
    "dpt": _dpt(),
    "pix2pix": _pix2pix(),
    "bts": _bts(),
    "adabins": _adabins(16, AdaBins()),
    "binsformer": _binsformer(),
    "bfn": {name: _from_scratch(name, recipe) for name, recipe in _binsformer().items()},
    "auty": _adabins(9, _AUTY),
    "auty-plain": _adabins(9, replace(_AUTY, bins=0)),
}


def make_recipe(
    model: str, name: str, changes: Mapping[str, Any] | None = None, source: str = "kitti"
) -> Recipe:
    """A named recipe, with some of its own or its model's settings changed.

    "paper" is the one published for frames from that `source`, or else KITTI's on whole frames.
    """
    recipes = look_up(RECIPES, model, "model")
    paper = recipes.get(source) or replace(recipes["kitti"], window="whole", nearest=0)
    return _changed(look_up({"paper": paper} | recipes, name, f"{model} recipe"), changes or {})


def live_recipe(name: str | None = None, changes: Mapping[str, Any] | None = None) -> Recipe:
    """By default "large" on CUDA, and otherwise "small"."""
    name = name or ("large" if pick_device().type == "cuda" else "small")
    small = replace(
        _SMALL,
        batch_size=8,
        steps=1000,
        height=96,
        keep="last",
        brightness=0.2,
        architecture=Live(),
    )
    large = replace(
        small, batch_size=32, steps=30_000, height=256, crop_width=512, weight_decay=0.01
    )
    return _changed(look_up({"small": small, "large": large}, name, "live recipe"), changes or {})


def pretraining_recipe(
    model: str, name: str, changes: Mapping[str, Any] | None = None, source: str = "kitti"
) -> Recipe:
    """For the encoder and the crops of that model's recipe. At full size, SimMIM's optimiser."""
    own = replace(make_recipe(model, name, source=source), keep="last", snapshot_every=None)
    simmim = {
        "learning_rate": 2e-4,
        "encoder_rate": 1,
        "epsilon": 1e-8,
        "schedule": "cosine",
        "weight_decay": 0.05,
        "decayed": "not-norms",
        "clip": 5,
        "frozen_norms": None,
        "epochs": 100,
    }
    longer = {"batch_size": 8, "steps": 600}
    return _changed(_changed(own, longer if name.lower() == "small" else simmim), changes or {})


def outranking(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Changes that can be laid over other settings: asking for epochs clears their steps."""
    return ({"steps": None} if "epochs" in changes else {}) | dict(changes)


def _changed(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe:
    own, of_model = asdict(recipe), asdict(recipe.architecture)
    del own["architecture"]
    for key, value in outranking(changes).items():
        look_up(own | of_model, key, "setting")
        (of_model if key in of_model else own)[key] = value
    return replace(build(Recipe, own), architecture=build(type(recipe.architecture), of_model))
