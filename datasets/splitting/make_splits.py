"""Changing a data set's splits: by lists, by whole scenes or blocks, and into nested subsets."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from ...core.errors import DepthcueError
from ...core.progress import Report, silent
from ..frames import Frames
from ..spans import from_spans
from ..store import Dataset, Location, open_dataset
from ..writer import write_dataset
from .blocks import SHORTEST_RECORDING, cut_blocks, scene_timelines
from .lists import Inventory, benchmark_splits, gather_lists, splits_from_lists
from .splits import ROLES, Split, Subset, shuffled
from .timelines import Timeline

_SHARE = re.compile(r"\s*(\d+(?:\.\d*)?)\s*%\s*")


def make_splits(
    location: Location,
    *,
    standard: str | None = None,
    lists: Mapping[str, Path] | None = None,
    hold_out: Mapping[str, str] | None = None,
    subsets: Sequence[float] = (),
    name: str | None = None,
    seed: int = 0,
    replace: bool = False,
    drop_copies: bool = False,
    report: Report = silent,
) -> None:
    """Apply a standard or lists, then hold out scenes from training, then add subsets of it.

    `lists` and `hold_out` are by role. A part to hold out is "10%", or scenes joined by commas.
    Where there are too few scenes, a share is the end of each recording, after a gap.
    With a `name`, the splits are NAME-train and so on, beside those that there are.
    With `drop_copies`, held-out frames that look like training frames are left out, not refused.
    """
    if not (standard or lists or hold_out or subsets or drop_copies):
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
        defaults = {name for name, each in dataset.timelines.items() if each.is_default}
        unasked = {old[role] for role in old if {*dataset.split(old[role]).rows} <= defaults}
        if hold_out:
            writer.timelines |= _hold_out_parts(dataset, splits, hold_out, seed)

        changes: dict[str, Split | Subset | None] = dict.fromkeys(old.values())
        changes |= {prefix + role: split for role, split in splits.items()}
        for percent in subsets:
            changes[f"{prefix}train-{percent:g}"] = Subset(prefix + "train", percent, seed)
        asked = changes.keys() if is_new else changes.keys() - old.values()
        asked |= {prefix + role for role in hold_out or {}} - unasked
        if not replace and (lost := sorted(s for s in asked if writer.would_change(s, changes[s]))):
            raise DepthcueError(
                f"This would replace or remove splits of {dataset.location}: {', '.join(lost)}.",
                "Add --replace, or keep both with --name NAME.",
            )
        writer.drops_copies = drop_copies
        writer.replace_splits(changes)
        writer.report_dropped(report)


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


def _hold_out_parts(
    dataset: Dataset, splits: dict[str, Split], parts: Mapping[str, str], seed: int
) -> dict[str, Timeline]:
    """Changes `splits`, and gives the timelines of the sequences that it cut into blocks."""
    rows = dict(splits["train"].rows) if "train" in splits else {}
    for role in sorted(parts.keys() & splits.keys() if "train" in splits else ()):
        rows = {**splits.pop(role).rows, **rows}  # what was held out goes back first
    if unfinished := sorted(rows.keys() - dataset.sequences.keys()):
        raise DepthcueError(f"{unfinished[0]} is not recorded yet.", "Finish the capture first.")
    still_held = {name for role in splits.keys() - {"train"} for name in splits[role].rows}
    for name in rows.keys() & dataset.timelines.keys() - still_held:
        rows[name] = _usable_rows(dataset, name)  # and so do the gaps
    if "train" in splits:
        splits["train"] = _with_rows(splits["train"], rows)
    shares = {k: float(m[1]) / 100 for k, v in parts.items() if (m := _SHARE.fullmatch(v))}
    scenes = {dataset.sequences[name].info.scene for name in rows}
    if 0 < len(scenes) <= len(parts) == len(shares):
        return _hold_out_blocks(dataset, splits, shares)
    for role, part in sorted(parts.items()):
        _hold_out_scenes(dataset, splits, role, part, seed)
    return {}


def _usable_rows(dataset: Dataset, name: str) -> Array:
    stored, info = from_spans(dataset.catalogue["sequences"][name]), dataset.sequences[name].info
    return np.setdiff1d(stored, from_spans(info.unmeasured)) if info.depth_type else stored


def _hold_out_blocks(
    dataset: Dataset, splits: dict[str, Split], asked: Mapping[str, float]
) -> dict[str, Timeline]:
    rows = defaultdict[str, dict[str, ArrayLike]](dict)
    rows |= {role: dict(split.rows) for role, split in splits.items()}
    timelines: dict[str, Timeline] = {}
    for scene in sorted({dataset.sequences[name].info.scene for name in rows["train"]}):
        own = {name: each for name, each in dataset.sequences.items() if each.info.scene == scene}
        lines, shares = scene_timelines([*own.values()]), dict(asked)
        val, test = (
            {
                int(at)
                for k in own.keys() & rows[role]
                for at in np.take(lines[k].moments, np.asarray(rows[role][k], int))
            }
            for role in ("val", "test")
        )
        if val:  # a new test block takes its place, so it moves
            shares["val"] = len(val) / max(each.length for each in lines.values())
        pool = {
            each: _usable_rows(dataset, name) if each.timeline else np.asarray(rows["train"][name])
            for name, each in own.items()
            if each.timeline or name in rows["train"]
        }
        if blocks := cut_blocks(Frames(pool), lines, shares, min(test, default=None)):
            timelines |= {k: dataclasses.replace(v, is_default=False) for k, v in lines.items()}
            for role, block in blocks.items():
                others = {name: each for name, each in rows[role].items() if name not in own}
                rows[role] = others | {each.info.name: block.rows[each] for each in block.rows}
    if not timelines:
        raise DepthcueError(
            "There are too few scenes to hold out whole ones, and cutting a recording into blocks "
            "leaves none to train on or none to hold out.",
            f"Hold out less, or add scenes. A recording needs at least {SHORTEST_RECORDING} "
            "frames, and a camera that moves. If yours is fixed, import it with --allow-alike.",
        )
    for role in (role for role in ROLES if rows[role] and (role != "test" or role in asked)):
        splits[role] = _with_rows(splits[role], rows[role]) if role in splits else Split(rows[role])
    return timelines


def _hold_out_scenes(
    dataset: Dataset, splits: dict[str, Split], role: str, part: str, seed: int
) -> None:
    rows = splits["train"].rows if "train" in splits else {}
    scene_of = {name: dataset.sequences[name].info.scene for name in rows}
    scenes = shuffled(set(scene_of.values()), seed)
    if share := _SHARE.fullmatch(part):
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
