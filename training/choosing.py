"""The recipe that a command means, from its flags, its file, its data set and its parent run."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.settings import tidy
from ..core.text import read_toml
from ..datasets import open_dataset
from ..datasets.store import Location
from ..models import load_model
from ..models.parts import load_pretrained
from .recipe import Recipe, make_recipe, outranking, pretraining_recipe


def choose_recipe(
    dataset: Location,
    split: str,
    model: str | None,
    name: str | None,
    changes: Mapping[str, Any],
    start_from: Path | None,
    device: str | None,
    pretraining: bool = False,
) -> tuple[str, Recipe]:
    """A line that says what was chosen, and the recipe. Flags outrank the file."""
    saved: dict[str, Any] = {}
    if name and name.lower().endswith(".toml"):
        saved = _read_settings(Path(name))
        name = saved.pop("recipe", None)
    theirs = load_model(start_from, "cpu").architecture if start_from else None
    encoder_from = changes.get("encoder_from", saved.get("encoder_from"))
    usual = theirs or (encoder_from and load_pretrained(encoder_from).architecture)
    in_file = saved.pop("model", None)
    model = str(model or in_file or (usual.name if usual else "bts" if pretraining else "dpt"))
    # A paper's recipe would take weeks without a CUDA GPU.
    name = str(name or ("paper" if pick_device(device).type == "cuda" else "small"))
    asked = saved | outranking(changes)
    if fixed := sorted(asked.keys() & (asdict(theirs) if theirs else {})):
        raise DepthcueError(
            f"With --from, the network stays as it is, {fixed[0]} too.", "Leave that out."
        )
    source = open_dataset(dataset).training_frames(split).sequences[0].info.source
    make = pretraining_recipe if pretraining else make_recipe
    return f"Model {model}, recipe {name}.", make(model, name, asked, source)


def _read_settings(path: Path) -> dict[str, Any]:
    """`model`, `recipe` and any settings, each as `name = value`."""
    settings = read_toml(path)
    if nested := [key for key, value in settings.items() if isinstance(value, dict | list)]:
        raise DepthcueError(
            f"{path} has a section or list {nested[0]!r}.", "Write each setting as `name = value`."
        )
    return tidy(settings)
