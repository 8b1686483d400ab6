"""The steps that all importers share: report what was found, store it, and make the splits."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ...core.arrays import Array
from ...core.cluster import AUTOMATIC, Cluster
from ...core.progress import Report, Status, silent
from ..frames import Frames
from ..splitting.blocks import cut_blocks, scene_timelines
from ..splitting.make_splits import standard_splits
from ..splitting.splits import Split, hold_out_scenes, refuse_shared_scenes, validation_scenes
from ..store import Location, open_dataset, open_sequence
from ..writer import DatasetWriter, write_dataset
from .shards import copy_frames
from .sources import ImportPlan, SequenceSources

_SAMPLED_FRAMES = 8
_JPEG_GROWTH = 4.5
_LONG_RECORDING = 100  # frames
_HELD_OUT_SHARE = 0.1


@dataclass(frozen=True)
class ImportOptions:
    """The options that every importer takes.

    Attributes:
        standard: Import only the frames of the "eigen", "kitti" or "nyu" split.
        lists: Import only the frames in these list files, by "train", "val" and "test".
        cluster: Where to run the work.
        report: Receives notes and progress.
        drop_copies: Leave out held-out frames that look like training frames.
        allow_alike: Do not treat these frames as duplicates of others imported with this option.
    """

    standard: str | None = None
    lists: Mapping[str, Path] = field(default_factory=dict)
    cluster: Cluster = AUTOMATIC
    report: Report = silent
    drop_copies: bool = False
    allow_alike: bool = False


DEFAULT_OPTIONS = ImportOptions()


@dataclass(frozen=True)
class ImportSummary:
    """What an import stored. It covers this import's frames, not the whole data set."""

    frames: int
    frames_with_depth: int
    ground_truth: str
    scenes: dict[str, list[str]]  # the scene names in each split
    split_frames: dict[str, int]  # the number of frames in each split


def run_import(plan: ImportPlan, dataset: Location, options: ImportOptions) -> ImportSummary:
    """Report what an importer found, write the shards that are missing, and publish them."""
    for line in _describe(plan):
        options.report(Status(line))
    sequences, splits = plan.sequences, dict(plan.splits)
    if options.allow_alike:
        sequences = [*map(_marked_alike, sequences)]
    if options.standard or options.lists:
        sequences, splits = _listed_only(sequences, options)
    scene_of = {each.base_info.name: each.base_info.scene for each in sequences}
    records = {name: vars(split) for name, split in splits.items()}
    if not plan.timelines:  # check early, so that a refusal leaves no empty data set behind
        refuse_shared_scenes(records, scene_of, {})
    with write_dataset(dataset) as writer:
        writer.timelines |= plan.timelines
        writer.drops_copies = options.drop_copies
        assigned, may_cut = writer.scene_splits(), plan.needs_validation and not splits
        splits = splits or _default_splits(plan, assigned)
        earlier = writer.scene_of(writer.published)
        refuse_shared_scenes(writer.splits_with(splits), earlier | scene_of, writer.timelines)
        writer.refuse_known_ids({each.base_info.name: each.ids for each in sequences})
        copy_frames(writer, sequences, options.cluster, options.report)
        if may_cut:
            # If the layout names its training frames, it has its own test frames too.
            roles = {"val"} if any(each.split for each in sequences) else {"val", "test"}
            splits = _hold_out_blocks(
                writer, splits, roles - {*splits, *assigned.values()}, options
            )
        writer.publish(scene_of, splits)
        writer.report_dropped(options.report)
    stored = open_dataset(dataset)
    ours = {
        split: frames
        for split in stored.splits
        if (frames := stored.frames(split).group_by(lambda info: info.name in scene_of).get(True))
    }
    return ImportSummary(
        frames=sum(len(each.frames) for each in sequences),
        frames_with_depth=sum(bool(frame.depth) for each in sequences for frame in each.frames),
        ground_truth=", ".join(sorted({each.base_info.ground_truth for each in sequences})),
        scenes={split: sorted(frames.scenes) for split, frames in ours.items()},
        split_frames={split: len(frames) for split, frames in ours.items()},
    )


def _describe(plan: ImportPlan) -> Iterator[str]:
    frames = [(each.base_info, frame) for each in plan.sequences for frame in each.frames]
    pairs = [(info, frame.depth) for info, frame in frames if frame.depth]
    yield (
        f"Found {len(pairs)} images with depth, {len(frames) - len(pairs)} without, "
        f"and {plan.unpaired_depth} depth maps that have no image."
    )
    if sample := pairs[:: len(pairs) // _SAMPLED_FRAMES + 1]:
        depth = np.concatenate([info.to_metres(each.read()).ravel() for info, each in sample])
        measured = depth[(depth > 0) & np.isfinite(depth)]
        unit = "m" if all(info.is_metric for info, _ in sample) else "in an unknown unit"
        extent = (
            f"from {measured.min():.3g} to {measured.max():.4g} {unit}"
            if measured.size
            else "empty"
        )
        yield (
            f"In a sample of {len(sample)} maps, depth is {extent}. {np.mean(depth == 0):.0%} of "
            f"pixels have no depth, and {np.isinf(depth).mean():.0%} are sky or beyond range."
        )
    if jpegs := sum(frame.rgb.suffix in ("jpg", "jpeg") for _, frame in frames):
        yield (
            f"{jpegs} images are JPEG files. They are stored losslessly, which takes about "
            f"{_JPEG_GROWTH}x as much space."
        )
    yield from plan.notes


def _marked_alike(sequence: SequenceSources) -> SequenceSources:
    origin = sequence.base_info.origin | {"alike": True}
    return replace(sequence, base_info=replace(sequence.base_info, origin=origin))


def _listed_only(
    sequences: list[SequenceSources], options: ImportOptions
) -> tuple[list[SequenceSources], dict[str, Split]]:
    inventory = [(each.info, each.ids) for each in sequences]
    splits = standard_splits(options.standard, options.lists, inventory)
    listed: dict[str, set[int]] = defaultdict(set)
    for split in splits.values():
        for name, numbers in split.rows.items():
            listed[name].update(np.asarray(numbers).tolist())
    order = {name: sorted(rows) for name, rows in listed.items() if rows}
    for name, split in splits.items():
        rows = {k: np.searchsorted(order[k], v) for k, v in split.rows.items() if k in order}
        splits[name] = replace(split, rows=rows)
        count = sum(map(len, rows.values()))
        options.report(
            Status(f"Found {count} of the {split.expected} frames that are listed for {name}.")
        )
    kept = [
        replace(each, frames=[each.frames[row] for row in order[each.base_info.name]])
        for each in sequences
        if each.base_info.name in order
    ]
    return kept, splits


def _default_splits(plan: ImportPlan, assigned: Mapping[str, str]) -> dict[str, Split]:
    """Follow the layout's splits, or else hold out whole scenes. Frames need depth to be in one."""
    usable = [each for each in plan.sequences if any(frame.depth for frame in each.frames)]
    free = {each.base_info.scene for each in usable if not each.split}
    split_of = hold_out_scenes(free, plan.usual_test_scenes, assigned)
    named = {each.split for each in usable} | {*split_of.values()}
    if plan.needs_validation and "val" not in named:
        training = {each.base_info.scene for each in usable if each.split == "train"}
        held = validation_scenes(training - assigned.keys())
        usable = [replace(e, split="val") if e.base_info.scene in held else e for e in usable]
    rows: dict[str, dict[str, Array]] = defaultdict(dict)
    for each in usable:
        measured = np.flatnonzero([bool(frame.depth) for frame in each.frames])
        rows[each.split or split_of[each.base_info.scene]][each.base_info.name] = measured
    if not usable:  # images without depth can still be used to fit a cue
        for each in plan.sequences:
            rows[each.split or "train"][each.base_info.name] = np.arange(len(each.frames))
    return {name: Split(rows[name], *plan.official.get(name, ())) for name in sorted(rows)}


def _hold_out_blocks(
    writer: DatasetWriter, splits: dict[str, Split], roles: set[str], options: ImportOptions
) -> dict[str, Split]:
    """Give the end of each long recording to the `roles` for which there were too few scenes."""
    if not roles or "train" not in splits:
        return splits
    training = dict(splits["train"].rows)
    opened = (open_sequence(writer.location, name) for name in training.keys() - writer.published)
    new = Frames({e: np.asarray(training[e.info.name]) for e in opened if e and e.info.depth_type})
    known = set(writer.scene_of(writer.published).values())
    rows: dict[str, dict[str, ArrayLike]] = defaultdict(dict)
    for scene, frames in sorted(new.group_by(lambda info: info.scene).items()):
        timelines = scene_timelines(sorted(frames.sequences, key=lambda each: each.info.name))
        if scene in known or max(each.length for each in timelines.values()) < _LONG_RECORDING:
            continue
        if blocks := cut_blocks(frames, timelines, dict.fromkeys(roles, _HELD_OUT_SHARE)):
            writer.timelines |= {k: replace(v, is_default=True) for k, v in timelines.items()}
            training = {name: each for name, each in training.items() if name not in timelines}
            for role, block in blocks.items():
                rows[role] |= {each.info.name: block.rows[each] for each in block.rows}
            held = " and ".join(sorted(roles, reverse=True))
            options.report(
                Status(
                    f"There are too few scenes to hold out whole ones, so the end of {scene} is "
                    f"held out as {held}, after a gap."
                )
            )
    rows["train"] |= training
    return splits | {role: Split(each) for role, each in sorted(rows.items())}
