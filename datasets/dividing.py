"""Changing a data set's splits: by lists, by whole scenes, and into nested subsets."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..core.errors import DepthcueError
from .frames import Frames
from .lists import Inventory, benchmark_splits, gather_lists, splits_from_lists
from .splits import ROLES, Split, Subset, shuffled
from .store import Dataset, Location, open_dataset
from .writer import write_dataset


def divide(
    location: Location,
    *,
    standard: str | None = None,
    lists: Mapping[str, Path] | None = None,
    hold_out: Mapping[str, str] | None = None,
    subsets: Sequence[float] = (),
    name: str | None = None,
    seed: int = 0,
    replace: bool = False,
) -> None:
    """Apply a standard or lists, then hold out scenes from training, then add subsets of it.

    `lists` and `hold_out` are by role. A part to hold out is "10%", or scenes joined by commas.
    With a `name`, the splits are NAME-train and so on, beside those that there are.
    """
    if not (standard or lists or hold_out or subsets):
        raise DepthcueError(
            "No split is asked for.", "Give --standard, --val, --test or --subsets."
        )
    if name and not re.fullmatch(r"\w{1,40}", name):
        raise DepthcueError(f"{name!r} cannot name splits.", "Use letters, digits and '_'.")
    if not all(0 < percent <= 100 for percent in subsets):
        raise DepthcueError("A subset is more than 0% and at most 100%.", "Write --subsets 10,25.")
    prefix = f"{name}-" if name else ""
    with write_dataset(open_dataset(location).location) as writer:
        dataset = open_dataset(location)  # again, now that nobody else can change it
        is_new = bool(standard or lists)
        old = {role: prefix + role for role in ROLES if prefix + role in dataset.splits}
        splits = {} if standard else {role: dataset.split(split) for role, split in old.items()}
        if is_new:
            inventory = [(each.info, each.frame_ids) for each in dataset.sequences.values()]
            splits |= standard_splits(standard, lists or {}, inventory)
        splits = splits or {"train": _all_measured(dataset.frames())}
        for role in sorted(hold_out or {}, reverse=True):  # old held-out scenes go back first
            if role in splits and "train" in splits:
                back = {**splits["train"].rows, **splits.pop(role).rows}
                splits["train"] = _with_rows(splits["train"], back)
        for role, part in sorted((hold_out or {}).items()):
            _hold_out(dataset, splits, role, part, seed)

        changes: dict[str, Split | Subset | None] = dict.fromkeys(old.values())
        changes |= {prefix + role: split for role, split in splits.items()}
        for percent in subsets:
            changes[f"{prefix}train-{percent:g}"] = Subset(prefix + "train", percent, seed)
        asked = changes.keys() if is_new else changes.keys() - old.values()
        asked |= {prefix + role for role in hold_out or {}}
        if not replace and (lost := sorted(s for s in asked if writer.would_change(s, changes[s]))):
            raise DepthcueError(
                f"This would replace or remove splits of {dataset.location}: {', '.join(lost)}.",
                "Add --replace, or keep both with --name NAME.",
            )
        writer.replace_splits(changes)


def standard_splits(
    standard: str | None, files: Mapping[str, Path], inventory: Inventory
) -> dict[str, Split]:
    if standard and standard.lower() == "kitti":
        if files:
            raise DepthcueError("The split kitti takes no lists.", "Give one or the other.")
        return benchmark_splits(inventory)
    return splits_from_lists(gather_lists(standard, files), inventory)


def _all_measured(frames: Frames) -> Split:
    return Split(
        {
            sequence.info.name: sorted(
                {*rows} & {*sequence.info.measured_rows(sequence.table.rows)}
            )
            for sequence, rows in frames.rows.items()
            if sequence.info.depth_type
        }
    )


def _hold_out(dataset: Dataset, splits: dict[str, Split], role: str, part: str, seed: int) -> None:
    rows = splits["train"].rows if "train" in splits else {}
    if unfinished := sorted(rows.keys() - dataset.sequences.keys()):
        raise DepthcueError(f"{unfinished[0]} is not recorded yet.", "Finish the capture first.")
    scene_of = {name: dataset.sequences[name].info.scene for name in rows}
    scenes = shuffled(set(scene_of.values()), seed)
    if share := re.fullmatch(r"\s*(\d+(?:\.\d*)?)\s*%\s*", part):
        held = set(scenes[: max(1, round(len(scenes) * float(share[1]) / 100))])
    else:
        held = {scene.strip() for scene in part.split(",")}
        if unknown := sorted(held.difference(scenes)):
            raise DepthcueError(
                f"There is no training scene {unknown[0]!r}.",
                f"Give a share, such as 10%, or some of: {', '.join(sorted(scenes)[:20])}.",
            )
    if len(held) == len(scenes):
        raise DepthcueError(
            f"Holding out {part} of {len(scenes)} training scenes leaves none to train on.",
            "Hold out fewer, add scenes, or divide all frames anew with --name NAME.",
        )
    splits[role] = Split({name: rows[name] for name in rows if scene_of[name] in held})
    rest = {name: rows[name] for name in rows if scene_of[name] not in held}
    splits["train"] = _with_rows(splits["train"], rest)


def _with_rows(split: Split, rows: Mapping[str, ArrayLike]) -> Split:
    """It no longer follows its list, but still lacks what it lacked."""
    before, after = (sum(map(np.size, each.values())) for each in (split.rows, rows))
    return Split(rows, expected=split.expected and split.expected - before + after)
