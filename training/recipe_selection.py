"""The recipe that a command means, from its flags, its file, its data sets and its parent run."""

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
    """A line that says what was chosen, and the recipe. Flags outrank the file."""
    saved: dict[str, Any] = {}
    if name and name.lower().endswith(".toml"):
        saved = _read_settings(Path(name))
        name = saved.pop("recipe", None)
    in_file = saved.pop("model", None)
    asked, usual = saved | as_overrides(changes), "bts" if pretraining else DEFAULT_MODEL
    if start_from and not is_transformers_model(start_from):
        theirs = stored_architecture(Path(start_from))
        if fixed := sorted(asked.keys() & settings_of(theirs)):
            raise DepthcueError(
                f"With --from, the network stays as it is, {fixed[0]} too.", "Leave that out."
            )
        usual = theirs.name
    elif start_from:
        usual = "transformers"
    elif asked.get("encoder_from"):
        usual = load_pretrained_encoder(asked["encoder_from"]).architecture.name
    model = str(model or in_file or usual)
    if is_code_reference(model):
        load_network(model)  # a parent run may need it
    name = str(name or default_recipe(model, device))
    benchmark = benchmark_of(open_dataset(each).training_frames(split) for each in datasets)
    make = pretraining_recipe if pretraining else make_recipe
    return f"Model {model}, recipe {name}.", make(model, name, asked, benchmark)


def default_recipe(model: str, device: str | None) -> str:
    """A paper's recipe would take weeks without a CUDA GPU. Ours is for any device."""
    is_ours = model.lower() == DEFAULT_MODEL
    return "paper" if pick_device(device).type == "cuda" and not is_ours else "small"


def benchmark_of(splits: Iterable[Frames]) -> str:
    """What `make_recipe` takes as `source`. A mixture gets no one benchmark's crop."""
    kinds = {
        info.source if info.protocol == "full" else info.protocol.partition("-")[0]
        for frames in splits
        for info in (sequence.info for sequence in frames.sequences)
    }
    return kinds.pop() if len(kinds) == 1 else "mixed"


def _read_settings(path: Path) -> dict[str, Any]:
    """`model`, `recipe` and any settings as `name = value`, at the top or in their sections."""
    settings = normalise_settings(read_toml(path))
    for section in SECTIONS:
        if isinstance(settings.get(section), dict):
            inner = settings.pop(section)
            settings |= normalise_settings(inner)
    if nested := [key for key, value in settings.items() if isinstance(value, dict | list)]:
        raise DepthcueError(
            f"{path} has a section or list {nested[0]!r}.",
            f"Write each setting as `name = value`. The sections are {', '.join(SECTIONS)}.",
        )
    return settings
