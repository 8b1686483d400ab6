"""How each model is trained."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from ..core.devices import pick_device
from ..core.settings import build, look_up
from ..models.base import Architecture
from ..models.pix2pix import Pix2pix

Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share = Annotated[float, Field(ge=0, lt=1)]


@dataclass(frozen=True)
class Recipe:
    batch_size: Annotated[int, Field(ge=1, le=4096)]
    learning_rate: Positive
    steps: PositiveInt | None = None  # if None, `epochs` decides
    epochs: PositiveInt = 50
    height: Annotated[int, Field(ge=8, le=4096)] | None = None  # frames are shrunk to this
    mirror: bool = False
    cosine_decay: bool = False  # after a short warm-up; otherwise the rate is constant
    momentum: Share = 0.9
    validations: PositiveInt = 10  # how often the validation split is scored
    seed: NonNegativeInt = 0
    architecture: Architecture = field(default=Pix2pix(), kw_only=True)


RECIPES = {
    "pix2pix": {
        # Appendix A and experiment 1a: whole frames, one at a time, for 50 epochs.
        "paper": Recipe(batch_size=1, learning_rate=1e-5, validations=50),
        "small": Recipe(
            batch_size=4,
            learning_rate=2e-3,
            steps=1000,
            height=96,
            mirror=True,
            cosine_decay=True,
            architecture=Pix2pix(width=16, levels=5, log_depth=True),
        ),
    },
}


def usual_recipe(device: str | None = None) -> str:
    """A paper's recipe would take weeks without a CUDA GPU."""
    return "paper" if pick_device(device).type == "cuda" else "small"


def make_recipe(model: str, name: str, changes: Mapping[str, Any] | None = None) -> Recipe:
    """A named recipe, with some of its own or its model's settings changed."""
    recipe = look_up(look_up(RECIPES, model, "model"), name, f"{model} recipe")
    own, of_model = asdict(recipe), asdict(recipe.architecture)
    del own["architecture"]
    if changes and "epochs" in changes:
        own["steps"] = None
    for key, value in (changes or {}).items():
        look_up(own | of_model, key, "setting")
        (of_model if key in of_model else own)[key] = value
    return replace(build(Recipe, own), architecture=build(type(recipe.architecture), of_model))
