"""Choosing a command's recipe from its flags, recipe file, data sets and parent run."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.devices import pick_device
from ..core.errors import DepthcueError
from ..core.settings import normalise_settings, settings_of
from ..core.text import read_toml
from ..core.user_code import is_code_reference
from ..datasets import Frames, open_dataset
from ..datasets.store import Location
from ..models import load_network
from ..models.catalogue import DEFAULT_MODEL
from ..models.formats import is_transformers_model
from ..models.pretrained_encoder import load_pretrained_encoder
from ..models.saving import stored_architecture
from .recipe import SECTIONS, Recipe, as_overrides, make_recipe, pretraining_recipe


def choose_recipe(
    datasets: Sequence[Location],
    split: str,
    model: str | None,
    name: str | None,
    changes: Mapping[str, Any],
    start_from: str | None,
    device: str | None,
    pretraining: bool = False,
) -> tuple[str, Recipe]:
    """Return a line for the user that names the model and recipe, and the recipe itself.

    Command-line settings override those of a recipe file, which override the preset.

    Args:
        datasets: The training data sets, which decide what the recipe "paper" means.
        split: Their training split.
        model: The value of --model, if it was given.
        name: The value of --recipe: a preset's name or a TOML file.
        changes: Settings from the command line.
        start_from: The value of --from.
        device: The training device, which decides the default recipe.
        pretraining: Choose a recipe for `pretrain` instead of `train`.
    """
    from_file: dict[str, Any] = {}
    if name and name.lower().endswith(".toml"):
        from_file = _read_settings(Path(name))
        name = from_file.pop("recipe", None)
    model_in_file = from_file.pop("model", None)
    overrides, default_model = (
        from_file | as_overrides(changes),
        "bts" if pretraining else DEFAULT_MODEL,
    )
    if start_from and not is_transformers_model(start_from):
        parent = stored_architecture(Path(start_from))
        if fixed := sorted(overrides.keys() & settings_of(parent)):
            raise DepthcueError(
                f"The setting {fixed[0]} belongs to the architecture, which --from takes "
                f"unchanged from {start_from}.",
                "Leave out that setting, or train without --from.",
            )
        default_model = parent.name
    elif start_from:
        default_model = "transformers"
    elif overrides.get("encoder_from"):
        default_model = load_pretrained_encoder(overrides["encoder_from"]).architecture.name
    model = str(model or model_in_file or default_model)
    if is_code_reference(model):
        load_network(model)  # a parent run may need it
    name = str(name or default_recipe(model, device))
    benchmark = benchmark_of(open_dataset(each).training_frames(split) for each in datasets)
    make = pretraining_recipe if pretraining else make_recipe
    return f"Model {model}, recipe {name}.", make(model, name, overrides, benchmark)


def default_recipe(model: str, device: str | None) -> str:
    """Use the paper's recipe only on CUDA, since it would take weeks on other devices."""
    is_default = model.lower() == DEFAULT_MODEL
    return "paper" if pick_device(device).type == "cuda" and not is_default else "small"


def benchmark_of(splits: Iterable[Frames]) -> str:
    """Return the `source` argument of `make_recipe` for these frames: "mixed" if they differ."""
    kinds = {
        info.source if info.protocol == "full" else info.protocol.partition("-")[0]
        for frames in splits
        for info in (sequence.info for sequence in frames.sequences)
    }
    return kinds.pop() if len(kinds) == 1 else "mixed"


def _read_settings(path: Path) -> dict[str, Any]:
    """Read a recipe file: `model`, `recipe` and settings, at the top level or in sections."""
    settings = normalise_settings(read_toml(path))
    for section in SECTIONS:
        if isinstance(settings.get(section), dict):
            inner = settings.pop(section)
            settings |= normalise_settings(inner)
    if nested := [key for key, value in settings.items() if isinstance(value, dict | list)]:
        raise DepthcueError(
            f"{path} has an unknown section or list {nested[0]!r}.",
            "Write each setting as `name = value`, at the top level or in one of the sections "
            f"{', '.join(SECTIONS)}.",
        )
    return settings
