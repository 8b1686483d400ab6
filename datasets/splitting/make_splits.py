"""Making splits: from lists, by holding out scenes or blocks of time, and as nested subsets."""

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
    """Change a data set's splits, as `depthcue dataset split` does.

    A standard or lists are applied first. Then scenes are held out from the training split, and
    then subsets of it are added.

    Args:
        location: The data set.
        standard: "eigen", "kitti" or "nyu".
        lists: Files that list frames, by role: "train", "val" or "test".
        hold_out: For "val" or "test", a share of the scenes such as "10%", or scene names joined by
            commas. With too few scenes, a share holds out the end of each recording.
        subsets: Percentages of the training frames, which become `train-10` and so on.
        name: Keep the existing splits, and name the new ones `NAME-train` and so on.
        seed: Chooses the held-out scenes and the subsets.
        replace: Allow existing splits to change.
        drop_copies: Leave out held-out frames that look like training frames, instead of raising an
            error.
        report: Is told how many frames were left out.
    """
    if not (standard or lists or hold_out or subsets or drop_copies):
        raise DepthcueError(
            "No split is asked for, so there is nothing to do.",
            "Pass --standard, --val, --test or --subsets.",
        )
    if name and not re.fullmatch(r"\w{1,40}", name):
        raise DepthcueError(
            f"--name {name!r} is not a valid name.",
            "Use at most 40 letters, digits and underscores.",
        )
    if invalid := [percent for percent in subsets if not 0 < percent <= 100]:
        raise DepthcueError(
            f"A subset must be more than 0% and at most 100%, but --subsets has {invalid[0]:g}.",
            "Write percentages, as in --subsets 10,25.",
        )
    prefix = f"{name}-" if name else ""
    with write_dataset(open_dataset(location).location) as writer:
        dataset = open_dataset(location)  # reopened, now that we hold the lock
        is_new = bool(standard or lists)
        old = {role: prefix + role for role in ROLES if prefix + role in dataset.splits}
        splits = {} if standard else {role: dataset.split(split) for role, split in old.items()}
        if is_new:
            inventory = [(each.info, each.frame_ids) for each in dataset.sequences.values()]
            splits |= standard_splits(standard, lists or {}, inventory)
        splits = splits or {"train": _all_measured(dataset.frames())}
        defaults = {name for name, each in dataset.timelines.items() if each.is_default}
        automatic = {old[role] for role in old if {*dataset.split(old[role]).rows} <= defaults}
        if hold_out:
            writer.timelines |= _hold_out_parts(dataset, splits, hold_out, seed)

        changes: dict[str, Split | Subset | None] = dict.fromkeys(old.values())
        changes |= {prefix + role: split for role, split in splits.items()}
        for percent in subsets:
            changes[f"{prefix}train-{percent:g}"] = Subset(prefix + "train", percent, seed)
        asked = changes.keys() if is_new else changes.keys() - old.values()
        asked |= {prefix + role for role in hold_out or {}} - automatic
        if not replace and (lost := sorted(s for s in asked if writer.would_change(s, changes[s]))):
            raise DepthcueError(
                f"This would replace or remove splits of {dataset.location}: {', '.join(lost)}.",
                "Add --replace to allow that, or add --name NAME to keep both.",
            )
        writer.drops_copies = drop_copies
        writer.replace_splits(changes)
        writer.report_dropped(report)


def standard_splits(
    standard: str | None, files: Mapping[str, Path], inventory: Inventory
) -> dict[str, Split]:
    """Match a standard's lists, or the lists in `files`, against these sequences."""
    if standard and standard.lower() == "kitti":
        if files:
            raise DepthcueError(
                "--standard kitti follows the benchmark's folders, so it cannot be combined with "
                "lists.",
                "Leave out either --standard or the lists.",
            )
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
    """Change `splits` in place. Returns the timelines of the sequences cut into blocks."""
    rows = dict(splits["train"].rows) if "train" in splits else {}
    for role in sorted(parts.keys() & splits.keys() if "train" in splits else ()):
        rows = {**splits.pop(role).rows, **rows}  # first return the held-out rows to training
    if unfinished := sorted(rows.keys() - dataset.sequences.keys()):
        raise DepthcueError(
            f"Sequence {unfinished[0]} is not recorded yet.",
            "Finish the capture with `depthcue capture run` first.",
        )
    still_held = {name for role in splits.keys() - {"train"} for name in splits[role].rows}
    for name in rows.keys() & dataset.timelines.keys() - still_held:
        rows[name] = _usable_rows(dataset, name)  # return the gaps between blocks too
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
        if val:  # a new test block takes the place of the validation block, which must move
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
            "There are too few scenes to hold out whole ones, and cutting a recording into "
            "blocks leaves none of its frames for training or none to hold out.",
            "Hold out a smaller share, or add scenes. A recording needs at least "
            f"{SHORTEST_RECORDING} frames and a moving camera. If your camera is fixed, import it "
            "with --allow-alike.",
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
                "Pass a share such as 10%, or some of these scenes: "
                f"{', '.join(sorted(scenes)[:20])}.",
            )
    if len(held) == len(scenes):
        raise DepthcueError(
            f"Holding out {part} of {len(scenes)} training scenes leaves none to train on.",
            "Hold out fewer scenes, add scenes, or make new splits of all frames with --name NAME.",
        )
    splits[role] = Split({name: rows[name] for name in rows if scene_of[name] in held})
    rest = {name: rows[name] for name in rows if scene_of[name] not in held}
    splits["train"] = _with_rows(splits["train"], rest)


def _with_rows(split: Split, rows: Mapping[str, ArrayLike]) -> Split:
    """The split with other rows. It stops following its list, but misses as many frames."""
    before, after = (sum(map(np.size, each.values())) for each in (split.rows, rows))
    return Split(rows, expected=split.expected and split.expected - before + after)
