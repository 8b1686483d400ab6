"""From the frames that an importer found to a published data set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...core.arrays import Array
from ...core.cluster import AUTOMATIC, Cluster, run_shards
from ...core.errors import DepthcueError
from ...core.progress import Report, Status, silent
from ..dividing import standard_splits
from ..splits import Split, hold_out_scenes, refuse_shared_scenes, validation_scenes
from ..store import Location, open_dataset
from ..table import Table
from ..writer import DatasetWriter, write_dataset
from .sources import Found, FrameSources, SequenceSources, Source

_SURVEYED_FRAMES = 8
_JPEG_GROWTH = 4.5


@dataclass(frozen=True)
class Options:
    """What every import takes. With a standard or lists, only their frames are imported."""

    standard: str | None = None  # "eigen", "kitti" or "nyu"
    lists: Mapping[str, Path] = field(default_factory=dict)  # by "train", "val" and "test"
    cluster: Cluster = AUTOMATIC
    report: Report = silent


DEFAULTS = Options()


@dataclass(frozen=True)
class Imported:
    frames: int
    frames_with_depth: int
    ground_truth: str
    scenes: dict[str, list[str]]  # of these frames, by split


@dataclass(frozen=True)
class _Shard:
    table: Table
    number: int
    frames: list[FrameSources]


def store(found: Found, dataset: Location, options: Options) -> Imported:
    """Say what was found, write whichever shards the data set lacks, and publish them."""
    for line in _survey(found):
        options.report(Status(line))
    sequences, splits = found.sequences, dict(found.splits)
    if options.standard or options.lists:
        sequences, splits = _listed_only(sequences, options)
    scene_of = {each.outline.name: each.outline.scene for each in sequences}
    refuse_shared_scenes({name: vars(split) for name, split in (splits or {}).items()}, scene_of)
    with write_dataset(dataset) as writer:
        splits = splits or _usual_splits(found, writer.scene_splits())
        earlier = writer.scene_of(writer.published)
        refuse_shared_scenes(writer.splits_with(splits), earlier | scene_of)
        writer.refuse_known_ids({each.outline.name: each.ids for each in sequences})
        _copy(writer, sequences, options)
        writer.publish(scene_of, splits)
    stored = open_dataset(dataset)
    scenes = {split: stored.frames(split).scenes & {*scene_of.values()} for split in stored.splits}
    return Imported(
        frames=sum(len(each.frames) for each in sequences),
        frames_with_depth=sum(bool(frame.depth) for each in sequences for frame in each.frames),
        ground_truth=", ".join(sorted({each.outline.ground_truth for each in sequences})),
        scenes={split: sorted(members) for split, members in scenes.items() if members},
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


def _listed_only(
    sequences: list[SequenceSources], options: Options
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


def _copy(writer: DatasetWriter, sequences: list[SequenceSources], options: Options) -> None:
    shards = []
    for done, sequence in enumerate(sequences, start=1):
        table = writer.add_sequence(sequence.info, sequence.ids)
        for number in table.missing_shards():
            frames = [sequence.frames[row] for row in table.shard_rows(number)]
            shards.append(_Shard(table, number, frames))
        if len(sequences) > 100:
            options.report(Status("Preparing", done, len(sequences), "sequences"))
    run_shards(
        _copy_shard,
        shards,
        title="Importing",
        frames=sum(len(shard.frames) for shard in shards),
        cluster=options.cluster,
        report=options.report,
    )


def _copy_shard(shard: _Shard) -> int:
    data = shard.table.empty_shard(shard.number)
    for slot, frame in enumerate(shard.frames):
        _read_into(data["rgb"][slot], frame.rgb)
        if frame.depth:
            _read_into(data["depth"][slot], frame.depth)
    shard.table.write_shard(shard.number, data)
    return len(shard.frames)


def _read_into(target: Array, source: Source) -> None:
    values = source.read()
    if values.shape != target.shape:
        raise DepthcueError(
            f"{source.name} is {values.shape[1]}x{values.shape[0]}, "
            f"but its images are {target.shape[1]}x{target.shape[0]}.",
            "Import images and depth at their original size, neither cropped nor resized.",
        )
    with np.errstate(all="ignore"):
        target[:] = values
    if not np.can_cast(values.dtype, target.dtype):
        rounding = 1e-6 if values.dtype == np.float64 and target.dtype == np.float32 else 0
        if not np.allclose(target, values, rtol=rounding, atol=1e-30, equal_nan=True):
            raise DepthcueError(
                f"{source.name} holds {values.dtype} from {np.nanmin(values)} to "
                f"{np.nanmax(values)}, which does not fit its sequence's {target.dtype}.",
                "Save all depth maps of a folder in one type: uint16 or float32.",
            )
