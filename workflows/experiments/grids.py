"""Reading an experiment's TOML file into a grid of runs. docs/experiments.md lists its keys."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ...core.errors import DepthcueError
from ...core.files import fingerprint
from ...core.settings import build_settings, normalise_settings
from ...core.text import read_toml
from ...core.user_code import is_code_reference
from ...cues.catalogue import input_letters
from ...training.recipe import as_overrides

_PRESETS = Path(__file__).parent / "presets"
_SCALES = "small", "paper"
_CUE_SETTINGS = {"segmenter", "confidence", "glove", "text_encoder"}
MAX_RUNS = 2000

type Several[Value] = Annotated[
    list[Value], BeforeValidator(lambda v: v if isinstance(v, list) else [v]), Field(min_length=1)
]


@dataclass(frozen=True)
class Arm:
    """One combination of model, inputs and share of the data. It is trained once for each seed."""

    model: str
    inputs: str
    data: float  # per cent of the training frames
    recipe: str
    note: str
    set: dict[str, Any]
    cues: dict[str, Any]

    @property
    def label(self) -> str:
        return " ".join(
            filter(
                None, [self.model, self.inputs, self.note, f"{self.data:g}%" * (self.data < 100)]
            )
        )

    def folder(self, seed: int) -> str:
        plain = re.sub(r"[^A-Za-z0-9]+", "-", self.label).strip("-")[:60]
        return f"{plain}{f'-{fingerprint(self.note)[:4]}' * bool(self.note)}-seed{seed}"


@dataclass(frozen=True)
class _Block:
    """One `[[runs]]` table. It gives an arm for every combination of its three lists."""

    inputs: Several[str] = field(default_factory=lambda: ["I"])
    model: Several[str] = field(default_factory=lambda: ["pix2pix"])
    data: Several[Annotated[float, Field(gt=0, le=100)]] = field(default_factory=lambda: [100])
    recipe: str = "small"
    note: str = ""  # tells apart runs that differ only in their settings
    set: dict[str, Any] = field(default_factory=dict)
    cues: dict[str, Any] = field(default_factory=dict)

    def arms(self) -> Iterator[Arm]:
        settings = self.recipe, self.note, normalise_settings(self.set), self.cues
        for model, share, inputs in product(self.model, self.data, self.inputs):
            yield Arm(
                model if is_code_reference(model) else model.lower(),
                input_letters(inputs),
                share,
                *settings,
            )


@dataclass(frozen=True)
class Grid:
    """An experiment: its arms, its seeds, and how its runs are scored and compared."""

    title: str
    arms: list[Arm]
    scale: str = "small"
    seeds: Several[Annotated[int, Field(ge=0)]] = field(default_factory=lambda: [0, 1, 2])
    baseline: str = "I"  # arms are compared with the arm of these inputs, at equal model and data
    protocol: str | None = None
    flip: bool = False
    standard: str | None = None  # the published split that it needs
    score: Literal["final", "best-five"] = "final"
    watch_test: bool = False
    substitutions: list[str] = field(default_factory=list)  # where it departs from its paper
    source: str = ""  # of the published figures
    published: dict[str, dict[str, float]] = field(default_factory=dict)

    @property
    def watches_test(self) -> bool:
        """Whether snapshots are scored on the test frames, which the score "best-five" needs."""
        return self.watch_test or self.score == "best-five"

    def baseline_of(self, arm: Arm) -> Arm | None:
        """Return the arm with the baseline's inputs and the same model, data and, if any, note.

        An arm that has those inputs itself is compared with the one that has no note.
        """
        alike = {
            a.note: a
            for a in self.arms
            if (a.model, a.data, a.inputs) == (arm.model, arm.data, self.baseline)
        }
        notes = ["", arm.note] if arm.inputs == self.baseline else [arm.note, "", *alike]
        return next((alike[note] for note in notes if note in alike), None)


def preset_names() -> list[str]:
    """Return the names of the built-in experiments."""
    return sorted(path.stem for path in _PRESETS.glob("*.toml") if path.stem != "shared")


def load_grid(
    name: str,
    scale: str = "small",
    changes: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    skip: Sequence[str] = (),
) -> Grid:
    """Read the preset or TOML file `name` at the `scale` "small" or "paper".

    `changes` are settings of the recipes and cues for every run, and `seeds` is how many seeds to
    train. Arms whose label matches a shell pattern in `skip` are left out.
    """
    changes = changes or {}
    is_preset = name.lower() in preset_names()
    if not (is_preset or Path(name).is_file()):
        raise DepthcueError(
            f"There is no experiment {name!r}.",
            f"Name a TOML file, or one of the presets: {', '.join(preset_names())}.",
        )
    if scale not in _SCALES:
        raise DepthcueError(f"There is no scale {scale!r}.", "Pass --scale small or --scale paper.")
    data = normalise_settings(
        read_toml(_PRESETS / f"{name.lower()}.toml" if is_preset else Path(name))
    )
    if is_preset:
        data = _merged(read_toml(_PRESETS / "shared.toml")[data.pop("family")], data)
        data = _merged(data, {"substitutions": [f"{k} is set to {v}." for k, v in changes.items()]})
    data = _merged(data, {each: data.pop(each, {}) for each in _SCALES}[scale])
    blocks = _take_blocks(data, changes)
    data |= {"seeds": list(range(seeds))} if seeds else {}
    grid = build_settings(Grid, {"title": Path(name).stem, **data, "arms": [], "scale": scale})
    if len(grid.seeds) * sum(len(b.model) * len(b.data) * len(b.inputs) for b in blocks) > MAX_RUNS:
        raise DepthcueError(
            f"{name} has more than {MAX_RUNS} runs.", "Split it into several smaller experiments."
        )
    arms = _without([arm for block in blocks for arm in block.arms()], skip)
    grid = replace(grid, arms=arms, baseline=input_letters(grid.baseline))
    _check(grid, has_own_baseline="baseline" in data)
    return grid


def _without(arms: list[Arm], patterns: Sequence[str]) -> list[Arm]:
    labels = [arm.label for arm in arms]
    for pattern in patterns:
        skipped = {label for label in labels if fnmatchcase(label, pattern)}
        arms = [arm for arm in arms if arm.label not in skipped]
        if not (skipped and arms):
            raise DepthcueError(
                f"--skip {pattern!r} {'leaves no run' if skipped else 'matches no run'}.",
                f"Match some of these names, with * for any text: {', '.join(labels)}.",
            )
    return arms


def _take_blocks(data: dict[str, Any], changes: Mapping[str, Any]) -> list[_Block]:
    """Removes the keys of runs from `data`. Each block inherits those at the top."""
    of_cues = {key: value for key, value in changes.items() if "." in key or key in _CUE_SETTINGS}
    of_recipe = as_overrides({key: value for key, value in changes.items() if key not in of_cues})
    common = {key: data.pop(key) for key in _Block.__dataclass_fields__ if key in data}
    listed = data.pop("runs", None) or [{}]
    return [
        build_settings(_Block, _merged(_merged(common, own), {"cues": of_cues, "set": of_recipe}))
        for own in (listed if isinstance(listed, list) else [listed])
    ]


def _check(grid: Grid, has_own_baseline: bool) -> None:
    folders = Counter(arm.folder(seed).lower() for arm in grid.arms for seed in grid.seeds)
    ((folder, count),) = folders.most_common(1)
    if count > 1:
        raise DepthcueError(
            f"The grid lists the run {folder} twice.",
            "Remove one of them, or tell them apart with different values of `note`.",
        )
    if has_own_baseline and not any(map(grid.baseline_of, grid.arms)):
        raise DepthcueError(
            f"No run has the baseline's inputs, {grid.baseline}.",
            "Add them to `inputs`, or change `baseline`.",
        )
    if grid.flip and grid.score == "best-five":
        raise DepthcueError(
            "The score best-five uses snapshots, which are scored without flip averaging.",
            "Remove either `flip` or `score` from the grid.",
        )


def _dotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads an unquoted R.patches as a table R."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            {f"{key}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {key: value}
        )
    return flat


def _merged(base: dict[str, Any], over: Any) -> dict[str, Any]:
    """Tables are merged, and substitutions add up. All else is replaced."""
    if not isinstance(over, dict):
        raise DepthcueError(
            f"The grid has {over!r} where a table of settings belongs.",
            "Write `runs`, `set`, `cues`, `small` and `paper` as tables: a line such as [set], "
            "and then lines of NAME = VALUE.",
        )
    merged = dict(base)
    for key, value in over.items():
        old = merged.get(key)
        if isinstance(value, dict) and not isinstance(old, dict | None):
            raise DepthcueError(
                f"{old!r} is not a valid value for {key}.", f"Write it as a table: [{key}]."
            )
        if key == "cues" and isinstance(value, dict):
            merged[key] = normalise_settings(_dotted(old or {})) | normalise_settings(
                _dotted(value)
            )
        elif isinstance(old, dict):
            merged[key] = _merged(old, value)
        else:
            merged[key] = old + value if key == "substitutions" and isinstance(old, list) else value
    return merged
