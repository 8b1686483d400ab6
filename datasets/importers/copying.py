"""From the frames that an importer found to a published data set."""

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
from .sources import Found, SequenceSources

_SURVEYED_FRAMES = 8
_JPEG_GROWTH = 4.5
_LONG_RECORDING = 100  # frames
_HELD_OUT = 0.1


@dataclass(frozen=True)
class ImportOptions:
    """What every import takes. With a standard or lists, only their frames are imported."""

    standard: str | None = None  # "eigen", "kitti" or "nyu"
    lists: Mapping[str, Path] = field(default_factory=dict)  # by "train", "val" and "test"
    cluster: Cluster = AUTOMATIC
    report: Report = silent
    drop_copies: bool = False  # leave held-out frames out if they look like training frames
    allow_alike: bool = False  # compare these pictures with no others that were imported so


DEFAULTS = ImportOptions()


@dataclass(frozen=True)
class ImportSummary:
    frames: int
    frames_with_depth: int
    ground_truth: str
    scenes: dict[str, list[str]]  # of these frames, by split
    split_frames: dict[str, int]  # how many of them each split has


def store(found: Found, dataset: Location, options: ImportOptions) -> ImportSummary:
    """Say what was found, write whichever shards the data set lacks, and publish them."""
    for line in _survey(found):
        options.report(Status(line))
    sequences, splits = found.sequences, dict(found.splits)
    if options.allow_alike:
        sequences = [*map(_marked_alike, sequences)]
    if options.standard or options.lists:
        sequences, splits = _listed_only(sequences, options)
    scene_of = {each.outline.name: each.outline.scene for each in sequences}
    records = {name: vars(split) for name, split in splits.items()}
    if not found.timelines:  # before there is a data set to leave behind
        refuse_shared_scenes(records, scene_of, {})
    with write_dataset(dataset) as writer:
        writer.timelines |= found.timelines
        writer.drops_copies = options.drop_copies
        settled, may_cut = writer.scene_splits(), found.needs_validation and not splits
        splits = splits or _usual_splits(found, settled)
        earlier = writer.scene_of(writer.published)
        refuse_shared_scenes(writer.splits_with(splits), earlier | scene_of, writer.timelines)
        writer.refuse_known_ids({each.outline.name: each.ids for each in sequences})
        copy_frames(writer, sequences, options.cluster, options.report)
        if may_cut:
            # Where the layout names the training frames, it has its own place for test frames.
            roles = {"val"} if any(each.split for each in sequences) else {"val", "test"}
            splits = _with_blocks(writer, splits, roles - {*splits, *settled.values()}, options)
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
        ground_truth=", ".join(sorted({each.outline.ground_truth for each in sequences})),
        scenes={split: sorted(frames.scenes) for split, frames in ours.items()},
        split_frames={split: len(frames) for split, frames in ours.items()},
    )


def _survey(found: Found) -> Iterator[str]:
    frames = [(each.outline, frame) for each in found.sequences for frame in each.frames]
    pairs = [(info, frame.depth) for info, frame in frames if frame.depth]
    yield (
        f"Found {len(pairs)} images with depth, {len(frames) - len(pairs)} without, "
        f"and {found.unpaired_depth} depth maps that have no image."
    )
    if sample := pairs[:: len(pairs) // _SURVEYED_FRAMES + 1]:
        depth = np.concatenate([info.to_metres(each.read()).ravel() for info, each in sample])
        measured = depth[(depth > 0) & np.isfinite(depth)]
        unit = "m" if all(info.is_metric for info, _ in sample) else "in no known unit"
        reach = (
            f"from {measured.min():.3g} to {measured.max():.4g} {unit}"
            if measured.size
            else "empty"
        )
        yield (
            f"In {len(sample)} of them, depth is {reach}; {np.mean(depth == 0):.0%} of pixels "
            f"have none, and {np.isinf(depth).mean():.0%} are beyond range."
        )
    if jpegs := sum(frame.rgb.suffix in ("jpg", "jpeg") for _, frame in frames):
        yield f"{jpegs} images are JPEG. Stored losslessly, they grow about {_JPEG_GROWTH}x."
    yield from found.notes


def _marked_alike(sequence: SequenceSources) -> SequenceSources:
    origin = sequence.outline.origin | {"alike": True}
    return replace(sequence, outline=replace(sequence.outline, origin=origin))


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
        options.report(Status(f"{count} of the {split.expected} frames of {name} are here."))
    kept = [
        replace(each, frames=[each.frames[row] for row in order[each.outline.name]])
        for each in sequences
        if each.outline.name in order
    ]
    return kept, splits


def _usual_splits(found: Found, settled: Mapping[str, str]) -> dict[str, Split]:
    """As the layout has them, or else by whole scenes. Frames without depth are in none."""
    usable = [each for each in found.sequences if any(frame.depth for frame in each.frames)]
    free = {each.outline.scene for each in usable if not each.split}
    split_of = hold_out_scenes(free, found.usual_test_scenes, settled)
    named = {each.split for each in usable} | {*split_of.values()}
    if found.needs_validation and "val" not in named:
        training = {each.outline.scene for each in usable if each.split == "train"}
        held = validation_scenes(training - settled.keys())
        usable = [replace(e, split="val") if e.outline.scene in held else e for e in usable]
    rows: dict[str, dict[str, Array]] = defaultdict(dict)
    for each in usable:
        measured = np.flatnonzero([bool(frame.depth) for frame in each.frames])
        rows[each.split or split_of[each.outline.scene]][each.outline.name] = measured
    if not usable:  # images alone can still teach a cue
        for each in found.sequences:
            rows[each.split or "train"][each.outline.name] = np.arange(len(each.frames))
    return {name: Split(rows[name], *found.official.get(name, ())) for name in sorted(rows)}


def _with_blocks(
    writer: DatasetWriter, splits: dict[str, Split], roles: set[str], options: ImportOptions
) -> dict[str, Split]:
    """The roles for which there were too few scenes get the end of each long recording."""
    if not roles or "train" not in splits:
        return splits
    training = dict(splits["train"].rows)
    opened = (open_sequence(writer.location, name) for name in training.keys() - writer.published)
    new = Frames({e: np.asarray(training[e.info.name]) for e in opened if e and e.info.depth_type})
    known = set(writer.scene_of(writer.published).values())
    rows: dict[str, dict[str, ArrayLike]] = defaultdict(dict)
    for scene, frames in sorted(new.group_by(lambda info: info.scene).items()):
        lines = scene_timelines(sorted(frames.sequences, key=lambda each: each.info.name))
        if scene in known or max(each.length for each in lines.values()) < _LONG_RECORDING:
            continue
        if blocks := cut_blocks(frames, lines, dict.fromkeys(roles, _HELD_OUT)):
            writer.timelines |= {k: replace(v, is_default=True) for k, v in lines.items()}
            training = {name: each for name, each in training.items() if name not in lines}
            for role, block in blocks.items():
                rows[role] |= {each.info.name: block.rows[each] for each in block.rows}
            held = " and ".join(sorted(roles, reverse=True))
            options.report(Status(f"The end of {scene} is held out as {held}, after a gap."))
    rows["train"] |= training
    return splits | {role: Split(each) for role, each in sorted(rows.items())}
